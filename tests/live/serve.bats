# How the server starts and stops, and what it does with callers that break the protocol.
# shellcheck disable=SC2016,SC2030,SC2031 # Inner shells expand; each test has its own variables.
load ../common/live

works() { same "$(fl-allgather --group other --rank 0 --size 1 "$@" - <<<fine)" fine; }

@test "it starts with no configuration, privately, and stops without a trace" {
	start server fl-serve --ready-file ready
	eventually test -e ready
	same "$(<ready) $(stat -c %a fl.sock)" './fl.sock 600'
	works --seq 1
	kill "${pids[server]}"
	ends 0 server
	same "$(find . -mindepth 1 | sort | xargs)" './server.err ./server.out'
	same "$(find "$TMPDIR" -path "$TMPDIR/fl-serve*/*")" ""
	same "$(cut -d' ' -f2 server.err | xargs)" 'event=listening event=committed event=stopping'
}

@test "it replaces a stale socket and clears a killed server's spool, but takes nothing in use" {
	export TMPDIR="$PWD/tmp[1]" # It is no pattern.
	mkdir "$TMPDIR"
	serve
	works --seq 1
	refuses 75 'fl.sock: another server listens there' fl-serve --listen "$FL_SERVER"
	refuses 75 "$TCP: another server listens there" fl-serve --listen "$TCP"
	works --seq 1 --fetch
	slay "$FL_SERVER_PID"
	[[ -S $FL_SERVER ]]
	serve
	works
	same "$(find "$TMPDIR" -name 'fl-serve-spool.*' | wc -l)" 1
	echo precious >file
	refuses 74 'cannot listen: File exists' fl-serve --listen ./file
	same "$(<file)" precious
}

@test "with a command it exports FL_SERVER, passes signals on, and returns the status" {
	deep=$(printf 'long-name/%.0s' {1..15})
	mkdir -p "$deep"
	run -3 fl-serve -q --listen "$deep/fl.sock" -- \
		sh -c 'cd /; echo hi | fl-allgather --rank 0 --size 1 -; exit 3'
	same "$output" hi
	start server fl-serve -q -- sh -c 'touch up; exec sleep 100'
	eventually test -e up
	kill "${pids[server]}"
	ends 143 server
	refuses 66 'no-such-command: No such file' fl-serve -q -- no-such-command
	refuses 64 'a command must follow --' fl-serve sleep 1
	[[ ! -e fl.sock ]]
}

@test "it listens on IPv6 and on names" {
	grep -qs ' lo$' /proc/net/if_inet6 || skip 'this host has no IPv6 loopback'
	serve --listen '[::1]:0' --listen localhost:0
	mapfile -t addresses <"$BATS_TEST_TMPDIR/fl.ready"
	matches "${addresses[2]} ${addresses[3]}" '?::1?:[1-9]* localhost:[1-9]*'
	works --server "${addresses[2]}"
	works --server "${addresses[3]}"
}

@test "without a kit, nothing listens or dials beyond this host" {
	needs_namespaces
	for address in 0.0.0.0:7070 '[::]:7070' 192.0.2.1:7070; do
		refuses 77 'reaches beyond this host' unshare --net fl-serve --listen "$address"
		refuses 77 'reaches beyond this host' \
			unshare --net fl-allgather --server "$address" --rank 0 --size 1 /dev/null
	done
	unshare --net sh -ec 'ip link set lo up
		fl-serve -q --listen 0.0.0.0:0 --insecure -- fl-allgather --rank 0 --size 1 /dev/null'
}

@test "a malformed request gets one line that says why, and the server goes on" {
	serve
	while IFS='|' read -r request answer; do
		dial
		printf '%b\n' "$request" >&5
		hears "kind=error code=6? message=*$answer*"
	done <<-'EOF'
		GET / HTTP/1.1|is not KEY=VALUE
		a=\0|NUL byte
		wire=1|kind= is missing
		kind=allgather wire=2|speaks wire=2
		kind=dance wire=1|not a request
		kind=allgather wire=1 size=2|rank= is missing
		kind=allgather wire=1 rank=2 size=2|rank 2 is not below
		kind=allgather wire=1 rank=0 size=4000000000|size is not from 1
		kind=allgather wire=1 rank=0 size=1 bytes=-1|not a whole number
		kind=allgather wire=1 rank=0 size=1 length=99999999999 bytes=99999999999|neither the layout
		kind=allgather wire=1 rank=0 size=1 length=18446744073709551615|not a whole number from
		kind=allreduce wire=1 rank=0 size=1 layout=99999999999|not a whole number from
		kind=allreduce wire=1 rank=0 size=1 dtype=F32 length=3|not whole elements
		kind=allreduce wire=1 rank=0 size=1 dtype=F32 op=krum|whole models
		kind=allreduce wire=1 rank=0 size=1 length=4 layout=30 bytes=30\nname=w dtype=F32 shape=[9999]|layout has 39996
		kind=allgather wire=1 rank=0 size=2\nkind=status wire=1|only kind=data
	EOF
	dial
	printf 'kind=allgather wire=1 rank=0 size=1 length=3\n' >&5
	hears 'kind=begin *'
	printf 'kind=data attempt=1 bytes=4\n' >&5
	hears '*more data than length=3*'
	works
	same "$(grep -c event=refused serve.log)" 17
}

@test "garbage and giant lengths cost little memory" {
	serve
	dial
	head -c 30000000 /dev/zero | tr '\0' x >&5
	hears '*longer than 1 MiB*'
	dial
	make-model noise.bin n:U8:1M
	cat noise.bin >&5
	hears 'kind=error *'
	dial
	echo 'kind=allreduce wire=1 rank=0 size=1 dtype=F64 length=80000000000000' >&5
	hears 'kind=begin attempt=1 send=yes length=80000000000000'
	works
	server_within 16
}

@test "a reader that stalls costs little memory, and delays no other group" {
	serve
	truncate -s 1G large
	dial
	echo 'kind=broadcast wire=1 rank=1 size=2 root=0' >&5
	start root fl-broadcast --live --rank 0 --size 2 --root 0 large -o /dev/null
	until_status 'state=moving present=0-1 waiting_for=1 '
	works
	exec 6<>"/dev/tcp/${TCP/://}"
	timeout 0.3 yes 'kind=status wire=1' >&6 || same $? 124
	works
	server_within 16
}

@test "a thousand idle connections cost little memory, and delay nobody" {
	serve
	start idle live-probe idle 1000
	eventually test -s idle.out
	works
	server_within 16
}

@test "idle connections make way when the server runs out of files" {
	export FL_SERVER=$PWD/fl.sock
	start server sh -c 'ulimit -n 64; exec fl-serve -q'
	FL_SERVER_PID=$!
	start idle live-probe idle 80
	eventually test -s idle.out
	works
}

@test "so do idle gRPC connections" {
	start server sh -c 'ulimit -n 64; exec fl-serve -q --grpc ./grpc.sock --grpc-size 1'
	FL_SERVER_PID=$!
	FL_SERVER=./grpc.sock start idle live-probe idle 80
	eventually test -s idle.out
	works --server ./fl.sock --timeout 40
}

@test "a log that nobody reads holds nothing up, and says how many lines it dropped" {
	mkfifo log
	exec 6<>log
	fl_start_server --listen 127.0.0.1:0 2>log 6>&-
	TCP=$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
	quotes=$(printf '\\"%.0s' {1..255}) # They make each line of the log over 600 bytes long.
	bash -ec 'for _ in {1..2400}; do echo "$1" >"$0"; done' "/dev/tcp/${TCP/://}" \
		"kind=forget wire=1 group=\"$quotes\""
	works --server "$TCP"
	start reader cat log
	eventually grep -q event=dropped reader.out
	counts() { awk -F= '/ event=refused .* that name"$/ { n++ } / event=dropped / { n += $NF } END { exit n != 2400 }' reader.out; }
	eventually counts
}

@test "ranks that a smaller size has left out are told so, and others only that they waited" {
	serve
	together 2 fl-allgather /dev/null
	refuses 65 'waited 0.1s for ranks 0-1, which went ahead with size 2, not 3' \
		fl-allgather --rank 2 --size 3 --timeout 0.1 /dev/null
	refuses 75 'waited 0.1s for ranks 1-2' fl-allgather --rank 0 --size 3 --timeout 0.1 /dev/null
}

@test "a frozen server does not hang its callers" {
	serve
	kill -STOP "$FL_SERVER_PID"
	refuses 75 'the server has not answered for 5s' fl-allgather --rank 0 --size 1 --timeout 0 /dev/null
	kill -CONT "$FL_SERVER_PID"
}
