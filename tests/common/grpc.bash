# What the tests of XGBoost's protocol share.
# shellcheck disable=SC2034 # The tests read these variables.

# shellcheck source=server.bash
source "${BASH_SOURCE[0]%/*}/server.bash"

# serve_grpc SIZE OPTION...: sets SERVER to the process, ADDRESS to HOST:PORT, and FL_SERVER.
serve_grpc() {
	spawn fl-serve --grpc 127.0.0.1:0 --grpc-size "$@" --ready-file ready 2>log
	SERVER=$! FL_SERVER_PID=$!
	eventually test -s ready
	ADDRESS=$(tail -n 1 ready)
	export FL_SERVER=grpc://$ADDRESS FL_SIZE=$1
}

# as RANK COMMAND...: start COMMAND as that rank. It writes out.RANK, err.RANK and, last, status.RANK.
as() {
	rm -f "status.$1"
	# shellcheck disable=SC2016 # The inner shell expands these.
	spawn bash -c 'FL_RANK=${0%[a-z]} "$@" >out.$0 2>err.$0; echo $? >.$0; mv .$0 status.$0' "$@"
}

# ends RANK STATUS GLOB: the rank must exit with STATUS. GLOB must match its whole output if STATUS
# is 0, and otherwise a part of its message.
ends() {
	eventually test -e "status.$1"
	same "$(<"status.$1") ($(<"err.$1"))" "$2 ($(<"err.$1"))"
	if (($2 == 0)); then matches "$(<"out.$1")" "$3"; else matches "$(<"err.$1")" "*$3*"; fi
}

# all_print GLOB COMMAND...: every rank runs COMMAND, and must succeed and print GLOB.
all_print() {
	local rank
	for ((rank = 0; rank < FL_SIZE; rank++)); do as $rank "${@:2}"; done
	for ((rank = 0; rank < FL_SIZE; rank++)); do ends $rank 0 "$1"; done
}

# four_calls PREFIX...: three ranks make each of the protocol's calls, with PREFIX before each command.
four_calls() {
	echo 1 2 >0.txt; echo 30 40 >1.txt; echo 5 -6 >2.txt
	printf a >0.part; printf '' >1.part; printf ccc >2.part
	all_print "36 36" "$@" fl-allreduce --live --seq 0 --op sum '{rank}.txt'
	all_print "30 40" "$@" fl-broadcast --live --seq 1 --root 1 '{rank}.txt'
	all_print aaa "$@" fl-allgather --live --seq 2 --equal 0.part
	all_print accc "$@" fl-allgather --live --seq 3 '{rank}.part'
	all_print "" "$@" fl-allgather --live --seq 4 '{rank}.part' --into 'got/{rank}'
	same "$(grep '' got/*)" $'got/0:a\ngot/2:ccc'
	all_print "" "$@" fl-allgather --live --seq 6 /dev/null
}

# issue_kits NAME...: hub.kit for 127.0.0.1, and a kit for each name, tied to the next rank.
issue_kits() {
	local name rank=0
	fl-keys init ca
	fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	for name; do fl-keys issue ca "$name" --rank $((rank++)) -o "$name.kit"; done
}

# present RANKS: true if exactly these ranks wait in a collective.
present() { fl-status --server ./fl.sock --fields present | grep -qx "present=$1"; }
