# The registry's limits that take minutes or gigabytes.
load ../common/helpers

@test "10 million clients are registered, drawn by Oort and heard" {
	seq 10000000 | sed 's/.*/&,&/; 1i id,samples' >clients.csv
	within_memory 1024 fl-register --no-sync clients.csv
	fl-feedback id=1 round=1 loss=1
	fl-select -k 100 --set policy=oort --set batch_size=1e9 >cohort
	same "$(awk '$1 > 9999500' cohort | wc -l) $(head -n 1 cohort)" "99 1"
	same "$(fl-feedback --close cohort | wc -l) $(fl-register --count)" "100 10000000"
}

@test "a state holds 100 million clients, removed ones included" {
	(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) > 12 << 20)) || skip "needs 12 GiB"
	seq 100000000 >ids
	fl-register --no-sync ids
	same "$(fl-register --count)" 100000000
	fl-register --no-sync --remove 7
	# The cap counts the index, which is mapped and not read.
	CAPPED_MIB=12000 refuses 65 "more than 100000000 clients" capped fl-register id=another
	fl-register --no-sync id=7
}

@test "a writer waits a minute for the lock" {
	fl-register id=a
	exec 8<fl.state
	flock 8
	SECONDS=0
	refuses 75 "fl.state: still locked by another process after 60s" capped fl-register id=b
	((SECONDS >= 59))
}

@test "fl-split deals a million classes, and no more" {
	local deal=(capped fl-split table --by 0 --clients 1 --dirichlet 1 --no-sync --into 'data/{id}')
	seq 0 1000000 >table
	same "$("${deal[@]}")" "id=1 samples=1000000"
	echo 1000001 >>table
	refuses 65 "table:1000002: the column 0 has more than 1000000 values" "${deal[@]}"
}
