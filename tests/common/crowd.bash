# Private runs of many sites. Load sites.bash first.

# crowd N: start the sites s1 to sN, which each add 1. They and the runs reach the server through a relay.
crowd() {
	mapfile -t IDS < <(seq -f s%g "$1")
	issue "${IDS[@]}"
	for id in "${IDS[@]}"; do echo 'set -- 1' >"$id.hook"; done
	serve
	spawn relay ./link.sock "$FL_SERVER" >moved
	RELAY_PID=$! FL_SERVER=./link.sock
	for id in "${IDS[@]}"; do site "$id"; done
}

first() { seq -s , -f s%g "$1"; }

# The relay has logged the connections that have ended, and has a child for each of the others.
written() {
	local child
	{
		tail -n +2 moved
		for child in $(pgrep -P "$RELAY_PID"); do awk '/^wchar/ { print $2 }' "/proc/$child/io"; done
	} | awk '{ sum += $1 + $2 } END { print sum }'
}

is_quiet() { (($(pgrep -cP "$RELAY_PID") == ${#IDS[@]})); }

# round_bytes WORKFLOW N: print the bytes that cross all links, both ways, in a private run of one
# round at the first N sites.
round_bytes() {
	local before wanted=1
	eventually is_quiet
	before=$(written)
	train --private --workflow "$1" --run "$1$2" --sites "$(first "$2")" --results-to "$(first "$2")" --rounds 1
	eventually is_quiet
	[[ $1 != cyclic ]] || wanted=$2
	same "$(<"s$2.site/last.txt")" "$wanted"
	echo $(($(written) - before))
}
