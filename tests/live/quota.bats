# What --quota allows callers of collectives to store. The mail's share is in limits/serve.bats.
# shellcheck disable=SC2154 # The helpers set these variables.
load ../common/live

# With its notes, a result of "part" takes three blocks, or 12K.
setup() {
	enter_scratch
	export TMPDIR=$BATS_TEST_TMPDIR
	head -c 10000 /dev/zero >part
}

store() { fl-allgather --no-sync --rank 0 --size 1 part -o got --group "$1" --seq "$2" "${@:3}"; }

kits() {
	fl-keys init ca
	fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	for name in a b c; do fl-keys issue ca "$name" -o "$name.kit"; done
}

@test "results count over all groups, and forgetting makes room" {
	serve --no-sync --spool spool --quota 24K
	store g 1
	store h 1
	refuses 74 "group i, seq 1: the server holds 24576 bytes for callers without a kit, and 12288 more * --quota" \
		store i 1
	[[ ! -e spool/groups/i ]]
	store g 1
	fl-allgather --rank 0 --size 1 part | cmp - part
	fl-serve --forget group=g
	store i 1
}

@test "a job that has room for one more than --retain goes on" {
	serve --no-sync --quota 24K --retain 1
	for seq in 1 2 3 4; do store g $seq; done
}

@test "a result is refused before its payload is asked for, but only if --quota was given" {
	announce() {
		dial
		echo "kind=allgather wire=1 group=g seq=1 rank=0 size=1 length=$((1 << 40))" >&5
	}
	serve --quota 1G
	announce
	hears "kind=error code=74 *--quota*"
	stop_server
	serve --no-sync
	announce
	hears "kind=begin *"
}

@test "a transfer holds its room while it lasts, and gives it back if it breaks off" {
	serve --no-sync --quota 1M
	dial
	echo "kind=allgather wire=1 group=big seq=1 rank=0 size=1 length=1040000" >&5
	hears "kind=begin *"
	refuses 74 --quota store g 1
	exec 5>&-
	eventually grep -q event=interrupted serve.log
	store g 1
}

@test "each kit has its own quota, which outlasts a restart, and every rank hears whose is full" {
	kits
	serve --no-sync --spool spool --kit hub.kit --quota 24K
	both() {
		local -x FL_SIZE=2
		start 0 fl-broadcast --root 0 --server "$TCP" --kit "$1.kit" --group "$1$2" --seq 1 --rank 0 part -o 0.got
		start 1 fl-broadcast --root 0 --server "$TCP" --kit "$2.kit" --group "$1$2" --seq 1 --rank 1 -o 1.got
	}
	both a a
	ends 0 0 1
	both a b
	ends 0 0 1
	stop_server
	serve --no-sync --spool spool --kit hub.kit --quota 24K
	both c a
	ends 74 0 1
	says "holds 24576 bytes for a,*--quota" 0 1
	store g 1 --server "$TCP" --kit b.kit
	refuses 74 "bytes for b," store g 2 --server "$TCP" --kit b.kit
	for seq in 1 2; do store h $seq --server "$TCP" --kit c.kit; done
}

@test "a gRPC request counts while it waits in a file" {
	serve --grpc 127.0.0.1:0 --grpc-size 1 --grpc-memory 1K --quota 12K
	gather() { fl-allgather --server "grpc://$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")" --rank 0 --size 1 "$@"; }
	for seq in 0 1; do gather --seq $seq part | cmp - part; done
	cat part part >twice
	refuses 74 "20480 more would pass its --quota" gather --seq 2 twice
}
