# Our client against our server, in XGBoost's protocol.
# shellcheck disable=SC2030,SC2031 # Each test has variables of its own.
load ../common/helpers
load ../common/grpc

setup() {
	enter_scratch
	echo 1 2 >two.txt
	echo 1 2 3 >three.txt
}

SUM=(fl-allreduce --live --op sum)

next_job_runs() { all_print "$FL_SIZE $((2 * FL_SIZE))" "${SUM[@]}" two.txt; }

@test "the commands make all four calls, and a second job follows the first" {
	serve_grpc 3
	four_calls
	next_job_runs
}

@test "the library makes all four calls, numbered or not, on one connection" {
	serve_grpc 3
	all_print $'4.5 abc aab 2 c\n4.5 abc aab 2 c' sh -c 'seq 2 | lasting-rank'
	all_print $'4.5 abc aab 2 c\n4.5 abc aab 2 c' sh -c 'seq 2 | lasting-rank 0'
}

@test "a large result has the file command's bytes, held in memory or on disk" {
	for rank in 0 1 2; do make-model --seed $rank $rank.safetensors a:F32:700001 b:F32:3x5; done
	fl-allreduce --op sum {0,1,2}.safetensors -o wanted.safetensors
	serve_grpc 3 --grpc-memory 3M
	all_print "" "${SUM[@]}" '{rank}.safetensors' -o 'sum{rank}.safetensors'
	for rank in 0 1 2; do cmp sum$rank.safetensors wanted.safetensors; done
	all_print "" fl-allgather --live '{rank}.safetensors' -o 'all{rank}'
	cat {0,1,2}.safetensors | cmp - all1
}

@test "requests beyond --grpc-memory do not grow the server" {
	truncate -s 96M large
	serve_grpc 2 --grpc-memory 8M
	all_print "" fl-broadcast --live --root 0 large -o /dev/null
	[[ -n ${FL_SANITIZED-} ]] || (($(awk '/VmHWM/ { print $2 }' "/proc/$SERVER/status") < 32768))
}

@test "a slow disk holds up only the request that is going to it" {
	[[ -z ${FL_SANITIZED-} ]] || skip "the leak checker cannot run under strace"
	strace -o /dev/null true || skip "needs ptrace"
	mkdir spool
	truncate -s 32M large
	TMPDIR=$PWD/spool spawn strace -f -o calls -P "$PWD/spool" -e inject=openat:delay_enter=600s \
		fl-serve -q --grpc 127.0.0.1:0 --grpc-size 1 --grpc-memory 1K --spool kept --ready-file ready
	eventually test -s ready
	ADDRESS=$(tail -n 1 ready)
	export FL_SERVER=grpc://$ADDRESS FL_SIZE=1
	as 0a fl-allgather --live large -o /dev/null
	eventually grep -q O_TMPFILE calls
	all_print "1 2" "${SUM[@]}" two.txt
	[[ ! -e status.0a ]]
}

@test "a request in a file is retried like any other, and one that finds no disk says so" {
	mkdir spool
	echo 3 4 >other.txt
	TMPDIR=$PWD/spool serve_grpc 2 --grpc-memory 16 --spool kept
	as 0a "${SUM[@]}" two.txt
	eventually present 0
	refuses 65 "rank 0 has called already" "${SUM[@]}" --rank 0 other.txt
	as 0 "${SUM[@]}" two.txt
	ends 0a 75 "another caller has taken rank 0"
	as 1 "${SUM[@]}" other.txt
	ends 0 0 "4 6"
	ends 1 0 "4 6"
	rmdir spool
	for rank in 0 1; do as $rank "${SUM[@]}" two.txt; done
	for rank in 0 1; do ends $rank 74 "spool: No such file or directory"; done
}

@test "a native group named grpc and the gRPC job do not meet" {
	serve_grpc 2
	as 0 "${SUM[@]}" two.txt
	eventually present 0
	for rank in 0 1; do as ${rank}a "${SUM[@]}" --server ./fl.sock --group grpc three.txt; done
	for rank in 0 1; do ends ${rank}a 0 "2 4 6"; done
	as 1 "${SUM[@]}" two.txt
	for rank in 0 1; do ends $rank 0 "2 4"; done
}

@test "an integer sum wraps, as on the stock server" {
	make-model a.npy a:I8:2=100,-3
	serve_grpc 2
	all_print "" "${SUM[@]}" a.npy -o 'sum{rank}.npy'
	same "$(fl-model cat sum0.npy | xargs)" "-56 -6"
}

@test "what the protocol cannot carry is a usage error, before any dialling" {
	export FL_SERVER=grpc://./absent.sock FL_RANK=0 FL_SIZE=2
	make-model mixed.safetensors a:F32:2 b:I64:2
	make-model brain.safetensors a:BF16:2
	mkdir folder
	refuses 64 "cannot carry --op median" fl-allreduce --live --op median two.txt
	refuses 64 "cannot carry --op mean" fl-allreduce --live two.txt
	refuses 64 "cannot carry a quorum" "${SUM[@]}" --seq 1 --quorum 1 --grace 1 two.txt
	refuses 64 "cannot carry a fetch" fl-allgather --live --seq 1 --fetch
	refuses 64 "cannot carry the type BF16" "${SUM[@]}" brain.safetensors -o out.safetensors
	refuses 64 "both F32 (tensor a) and I64 (tensor b)" "${SUM[@]}" mixed.safetensors -o out.safetensors
	refuses 64 "cannot carry a folder" fl-broadcast --live --root 0 folder
	refuses 69 "absent.sock" "${SUM[@]}" --connect-timeout 0 two.txt
}

@test "a worker that dies in a call is named to those who wait, and to those who come later" {
	serve_grpc 3
	all_print "3 6" "${SUM[@]}" --seq 0 two.txt
	as 0 "${SUM[@]}" --seq 1 two.txt
	as 1 "${SUM[@]}" --seq 1 two.txt
	victim=$!
	eventually present 0-1
	kill -KILL -- "-$victim"
	ends 0 75 "ABORTED: seq 1: rank 1 left: its connection closed"
	refuses 75 "rank 1 left" "${SUM[@]}" --rank 2 --seq 1 two.txt
	next_job_runs
}

@test "a worker that dies between calls is named" {
	serve_grpc 2
	as 0 sh -c 'seq 2 | lasting-rank'
	as 1 sh -c 'seq 1 | lasting-rank'
	ends 0 75 "ABORTED: seq 5: rank 1 left: its connection closed"
	next_job_runs
}

@test "a worker that never calls is named, by the status and after the timeout" {
	serve_grpc 3
	as 0 "${SUM[@]}" two.txt
	eventually present 0
	matches "$(fl-status --server ./fl.sock)" "*group=grpc*waiting_for=1-2*"
	refuses 75 "DEADLINE_EXCEEDED: seq 0: waited 0.1s for rank 1" "${SUM[@]}" --rank 2 --timeout 0.1 two.txt
	ends 0 75 "for rank 1"
	next_job_runs
}

@test "a second caller of one rank is a retry with the same bytes, and refused with others" {
	serve_grpc 2
	as 0a "${SUM[@]}" two.txt
	eventually present 0
	refuses 65 "ALREADY_EXISTS: seq 0: rank 0 has called already" "${SUM[@]}" --rank 0 three.txt
	as 0b "${SUM[@]}" two.txt
	ends 0a 75 "ABORTED: seq 0: another caller has taken rank 0"
	as 1 "${SUM[@]}" two.txt
	ends 0b 0 "2 4"
	next_job_runs
}

# mismatch GLOB COMMAND...: rank 2 runs COMMAND while the others sum two.txt. All must fail with GLOB.
mismatch() {
	as 0 "${SUM[@]}" two.txt
	eventually present 0
	as 2 "${@:2}"
	as 1 "${SUM[@]}" two.txt
	for rank in 0 1 2; do ends $rank 65 "INVALID_ARGUMENT: seq 0: rank 2 has $1"; done
}

@test "workers that differ in length, type, operation, method, size or root are all told how" {
	make-model ints.npy a:I64:2=1,2
	serve_grpc 3
	mismatch "length 24, but rank 0 has 16" "${SUM[@]}" three.txt
	mismatch "type INT64, but rank 0 has DOUBLE" "${SUM[@]}" ints.npy -o out.npy
	mismatch "op max, but rank 0 has sum" fl-allreduce --live --op max two.txt
	mismatch "method AllgatherV, but rank 0 has Allreduce" fl-allgather --live two.txt
	mismatch "size 4, but the server has --grpc-size 3" "${SUM[@]}" --size 4 two.txt
	for rank in 0 1 2; do as $rank fl-broadcast --live --root $((rank / 2)) two.txt; done
	for rank in 0 1 2; do ends $rank 65 "rank ? has root ?, but rank ? has ?"; done
	next_job_runs
}

@test "a later number waits its turn, an old one is refused, and 0 starts over" {
	serve_grpc 2
	next_job_runs
	as 0a "${SUM[@]}" --seq 2 three.txt
	eventually present 0
	all_print "2 4" "${SUM[@]}" --seq 1 two.txt
	refuses 65 "FAILED_PRECONDITION: seq 1: rank 1 is behind" "${SUM[@]}" --rank 1 --seq 1 two.txt
	as 1 "${SUM[@]}" --seq 2 three.txt
	ends 0a 0 "2 4 6"
	as 0a "${SUM[@]}" --seq 3 two.txt
	eventually present 0
	next_job_runs
	ends 0a 75 "ABORTED: seq 3: rank ? has started over at seq 0"
}

@test "a server that stops tells those who wait" {
	serve_grpc 2
	as 0 "${SUM[@]}" two.txt
	eventually present 0
	kill "$SERVER"
	ends 0 69 "UNAVAILABLE: the server has stopped"
	wait "$SERVER"
}

@test "with a kit, gRPC is mutual TLS, and a worker can be only its own rank" {
	issue_kits a b c
	serve_grpc 3 --kit hub.kit
	cp a.kit 0.kit; cp b.kit 1.kit; cp c.kit 2.kit
	# shellcheck disable=SC2016 # The inner shell expands it.
	four_calls sh -c 'FL_KIT=$FL_RANK.kit "$@"' sh
	refuses 77 "PERMISSION_DENIED: the kit of a is for rank 0, not rank 1" "${SUM[@]}" --kit a.kit --rank 1 two.txt
	refuses 77 "UNAUTHENTICATED: the server takes only callers with a kit" "${SUM[@]}" --rank 0 two.txt
	as 0 "${SUM[@]}" --kit a.kit two.txt
	as 1 "${SUM[@]}" --kit b.kit two.txt
	eventually present 0-1
	fl-keys revoke ca a
	ends 0 77 "the kit of a was revoked"
	ends 1 75 "rank 0 left: the kit of a was revoked"
	refuses 77 "the kit of a was revoked" "${SUM[@]}" --kit a.kit --rank 0 two.txt
}

@test "PEM files serve in place of a kit, and mistakes in them stop the server" {
	issue_kits a
	fl-keys export hub.kit hub
	fl-keys export a.kit a
	serve=(fl-serve -q --grpc 127.0.0.1:0 --grpc-size 1 --grpc-cert hub/cert.pem)
	refuses 64 "go together" "${serve[@]}" --grpc-key hub/key.pem
	refuses 65 "hub/cert.pem: " "${serve[@]}" --grpc-key a/key.pem --grpc-trust hub/ca.pem
	refuses 65 "hub/ca.pem: not a PEM key" "${serve[@]}" --grpc-key hub/ca.pem --grpc-trust hub/ca.pem
	refuses 64 "--grpc needs --grpc-size" fl-serve --grpc 127.0.0.1:0
	serve_grpc 1 --grpc-key hub/key.pem --grpc-cert hub/cert.pem --grpc-trust hub/ca.pem
	all_print "1 2" "${SUM[@]}" --kit a.kit two.txt
}

@test "PEM files that change are taken up, and damaged ones are not" {
	issue_kits a
	fl-keys export hub.kit hub
	serve_grpc 1 --grpc-key hub/key.pem --grpc-cert hub/cert.pem --grpc-trust hub/ca.pem
	mv ca old.ca; mv a.kit old.kit; rm hub.kit
	issue_kits a
	fl-keys export hub.kit new
	cp new/* hub
	all_print "1 2" "${SUM[@]}" --kit a.kit two.txt
	refuses 77 "" "${SUM[@]}" --kit old.kit --rank 0 two.txt
	echo nonsense >hub/key.pem
	all_print "1 2" "${SUM[@]}" --kit a.kit two.txt
	grep -q '^fl-serve: hub/key.pem: not a PEM key.* going on' log
}

@test "an idle connection is closed unless it is a rank's, and its worker dials again" {
	serve_grpc 1 --grpc-timeout 1
	sockets() { { find "/proc/$SERVER/fd" -lname 'socket:*' 2>/dev/null || true; } | wc -l; } # One may close meanwhile.
	has_callers() { (($(sockets) == doors + $1)); }
	doors=$(sockets)
	mkfifo 0a.in 0b.in
	exec 6<>0a.in 7<>0b.in
	for worker in 0a 0b; do
		as $worker sh -c "exec lasting-rank <$worker.in" 6>&- 7>&-
		echo >$worker.in
		eventually test -s out.$worker
	done
	eventually has_callers 1
	echo >&6
	exec 6>&-
	ends 0a 0 $'0.5 a  0 a\n0.5 a  0 a'
}

@test "without a kit, gRPC does not listen beyond this host" {
	needs_namespaces
	refuses 77 "0.0.0.0" unshare --net fl-serve -q --grpc 0.0.0.0:0 --grpc-size 1
}
