# The wire, as another language speaks it from its manual page.
load ../common/live

@test "the Python example shares a group with C and a command, even when the transfer starts over" {
	serve
	mapfile -t ones < <(until_cut yes 1 | head -n 60000)
	export FL_SIZE=3
	FL_RANK=0 start python python3 "$ROOT/examples/ranks/rank.py" "${ones[@]}"
	FL_RANK=1 start c "$FL_BUILD/examples/ranks/rank" "${ones[@]/1/2}"
	dial
	echo 'kind=allreduce wire=1 rank=2 size=3 dtype=F64 length=480000' >&5
	hears 'kind=begin *'
	{ echo 'kind=data attempt=1 bytes=300000' && head -c 300000 /dev/zero; } >&5
	until_status 'done=262144 '
	exec 5>&-
	echo "${ones[@]/1/6}" | fl-allreduce --live --rank 2 - -o /dev/null
	ends 0 python c
	same "$(<python.out)" "${ones[*]/1/3}"
	cmp python.out c.out
}

@test "the Python example reports a refusal" {
	serve
	run -1 env FL_RANK=5 FL_SIZE=2 python3 "$ROOT/examples/ranks/rank.py" 1
	same "$output" 'rank.py: rank 5 is not below the size, 2'
}
