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
