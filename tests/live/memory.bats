#!/usr/bin/env bats
# Live calls through shared memory, which large results on a Unix socket use.
load ../common/live

CALL=(fl-allreduce --live --no-sync '{rank}.safetensors' -o 'out{rank}.safetensors')

has_no_segments() { ! grep -q flpipe-rings "/proc/$FL_SERVER_PID/maps"; }
is_stopped() { grep -q '^State:.T' "/proc/$1/status"; }

# read_by COMMAND...: run it as a group of one, and print how many bytes came through its socket.
read_by() {
	ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 strace -qq -o trace -e trace=recvmsg,recvfrom,read -y "$@" --rank 0 --size 1
	awk '/socket:/ && $NF > 0 { sum += $NF } END { print sum }' trace
}

# Rank 0 waits in a call that has begun, for a rank 1 that has its segment and has stopped.
begin_call() {
	start 0 "${CALL[@]}" --rank 0 --size 2 "$@"
	start 1 ring-rank "$ACT"
	eventually grep -q mapped 1.out
}

@test "the bytes are those of the file command and of TCP, and few cross the socket" {
	strace -qq -o /dev/null true || skip "needs ptrace"
	models 3 w:F32:600001 h:F16:7
	serve
	fl-allreduce --no-sync ./?.safetensors -o files.safetensors
	together 3 "${CALL[@]}" --group g --seq 1
	all_are files.safetensors out?.safetensors
	together 3 fl-allgather --no-sync '{rank}.safetensors' -o 'all{rank}'
	cat ./?.safetensors >joined
	all_are joined all?
	together 3 fl-broadcast --no-sync --live --root 1 '{rank}.safetensors' -o 'copy{rank}'
	all_are 1.safetensors copy?
	fl-allreduce --live --no-sync --group g --seq 1 --fetch -o fetched.safetensors
	cmp files.safetensors fetched.safetensors
	(($(read_by "${CALL[@]}") < 300000 && $(read_by "${CALL[@]}" --server "$TCP") > 2400000))
	eventually has_no_segments
}

@test "ranks on TCP, behind a tunnel that drops descriptors, and past the limit on segments join in" {
	models 1 w:F32:600000
	serve
	spawn relay ./tunnel.sock "$FL_SERVER" >/dev/null
	servers=("$TCP" ./tunnel.sock)
	for rank in {0..19}; do
		start "$rank" fl-allreduce --live --no-sync --op max --server "${servers[rank]-$FL_SERVER}" \
			--rank "$rank" --size 20 0.safetensors -o "out$rank.safetensors"
	done
	ends 0 {0..19}
	all_are 0.safetensors out*.safetensors
}

@test "a rank that freezes is named, and one that dies can be replaced" {
	models 2 w:F32:600000
	serve
	ACT=freeze begin_call --timeout 1
	ends 75 0
	says "rank 1" 0
	slay "${pids[1]}"
	ACT=freeze begin_call
	slay "${pids[1]}"
	"${CALL[@]}" --rank 1 --size 2
	ends 0 0
	fl-allreduce --no-sync ./?.safetensors -o files.safetensors
	all_are files.safetensors out?.safetensors
	eventually has_no_segments
}

@test "a rank that is paused until the server has committed and gone still gets its result" {
	head -c 2M /dev/urandom >large
	head -c 256K /dev/urandom >small
	serve
	start 0 fl-allgather --no-sync --rank 0 --size 2 large -o out
	dial
	echo "kind=allgather wire=1 rank=1 size=2 mute=yes length=262144" >&5
	until_status "done=2097152"
	grep -q flpipe-rings "/proc/${pids[0]}/maps"
	kill -STOP "${pids[0]}"
	eventually is_stopped "${pids[0]}"
	# Rank 1's share is enough that rank 0 will try to write freed= before it reads the commit.
	{ echo "kind=data attempt=1 bytes=262144" && cat small; } >&5
	hears "kind=begin *"
	hears "kind=commit *"
	stop_server
	kill -CONT "${pids[0]}"
	ends 0 0
	cat large small | cmp - out
}

@test "a rank cannot resize its segment, and if it rewrites it, the others still get one whole result" {
	models 1 w:F32:600000
	serve
	ACT=rewrite begin_call
	ends 0 0 1
	same "$(<1.out)" $'mapped\nsealed\ncommitted'
}

@test "a rank that never reads cannot make the server's lines pile up" {
	models 1 w:F32:600000
	serve
	ACT=flood begin_call
	ends 65 1
	matches "$(<1.err)" "ring-rank: *shared*"
}

@test "a rank that claims more than its rings hold is refused, and the server goes on" {
	models 2 w:F32:600000
	serve
	for ACT in shared=524289 freed=1; do
		begin_call
		ends 65 1
		matches "$(<1.err)" "*${ACT%=*}*"
		"${CALL[@]}" --rank 1 --size 2
		ends 0 0
	done
}
