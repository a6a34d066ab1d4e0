#!/usr/bin/env bats
# The largest limit of fl-run(1).
load ../common/helpers
load ../common/runs

@test "a round takes 100,000 clients, and more are refused before anybody trains" {
	local simulate=(capped "${RUN[@]}" --rounds 1 --simulate --deadline 2 --quorum 1)
	seq -f 'id=%.0f duration=9' 100000 | fl-register
	fl-register id=a duration=1
	refuses 64 "a round reduces at most 100000 models, not 100001" "${simulate[@]}" -- ./train
	[[ ! -e calls ]]
	fl-register --remove 1
	"${simulate[@]}" -- ./train
	same "$(fl-status --rounds --fields cohort,ok,late) $(<out/last.txt)" "cohort=100000 ok=1 late=99999 1"
}

@test "1,000 sites complete a FedBuff run on one server, which stays under 128 MiB" {
	local i peak
	# shellcheck disable=SC2016 # The trainer expands its own variables.
	printf '%s\n' '#!/bin/sh' 'echo "$FL_ROUND.${FL_ID#s}" >"$FL_OUTPUT"; echo samples=1' >tiny
	chmod +x tiny
	fl_start_server -q --no-sync --spool spool
	for i in {1..1000}; do spawn fl-site --no-sync --connect-timeout 2m --name "s$i" -- ./tiny; done
	"${RUN[@]}" --server "$FL_SERVER" --workflow fedbuff -k 1000 --min 1000 --rounds 10 2>errors
	peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$FL_SERVER_PID/status")
	echo "# the server's peak: $((peak / 1024)) MiB" >&3
	same "$(<errors)$(fl-status --rounds --fields ok | uniq -c | xargs)" "10 ok=300"
	same "$(fl-status --reports --fields id | sort -u | wc -l) $(find . -path './s*.site/last.txt' | wc -l)" "1000 1000"
	((peak < 128 * 1024))
}
