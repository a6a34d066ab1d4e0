load helpers
load selection

setup() {
	enter_scratch
	clients 4 samples=100
	fl-select -k 3 --time 1000 --where 'id<4' >/dev/null
}

@test "closing prints the ok reports in id order, and the same ones again" {
	printf '%s\n' 'id=3 loss=0.3 model="my model"' 'id=1 loss=0.1' id=2 >reports
	run fl-feedback --close reports
	same "$output" 'round=1 id=1 status=ok loss=0.1 of=3
round=1 id=2 status=ok of=3
round=1 id=3 status=ok loss=0.3 model="my model" of=3'
	same "$(unchanged fl-feedback --close id=1 loss=9)" "$output"
	same "$(unchanged fl-feedback --close </dev/null)" "$output"
}

@test "the log does not depend on the order of the reports" {
	cp fl.state other
	seq 3 | sed 's/.*/id=& loss=0.&/' >reports
	fl-feedback --close --time 1001 reports
	tac reports | fl-feedback -s other --close --time 1001
	cmp fl.state other
}

@test "short of the quorum it is 75, names the absent, and keeps the reports" {
	printf '%s\n' id=1 'id=2 status=failed' id=4\ round=1 >reports
	refuses 75 "round 1: 1 ok of the 3 needed; missing: 3; failed: 2" fl-feedback --close reports
	refuses 75 "2 ok of the 3 needed" fl-feedback --close --quorum 3 /dev/null
	same "$(line fl-feedback --close --quorum 2 --fields id,of /dev/null)" "id=1 of=2 id=4 of=2"
}

@test "past ten, the absent are counted and not named" {
	clients 13
	fl-select --all
	refuses 75 "missing: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 3 more" fl-feedback --close /dev/null
}

@test "a second report replaces the first, and counts once" {
	fl-feedback id=1 status=failed duration=0.1
	same "$(client 1 reward,tried,failed,duration)" "reward=0 tried=1 failed=1"
	fl-feedback id=1 reward=8
	unchanged fl-feedback id=1 reward=8
	same "$(client 1 reward,tried,failed)" "reward=8 tried=1 failed=0"
	printf 'id=2 reward=%s\n' 1 2 3 | fl-feedback
	same "$(client 2 reward,tried) $(figures 1 ok,failed,missing)" "reward=3 tried=1 ok=2 failed=0 missing=1"
}

@test "a new report after closing is late, and a repeat of it is ignored" {
	fl-feedback --close --quorum 1 id=1 reward=6 >closed
	fl-feedback --close id=2 | cmp - closed
	unchanged fl-feedback id=2 reward=1
	same "$(figures 1 ok,late,missing) $(client 2 reward,tried)" "ok=1 late=1 missing=1 reward=6 tried=1"
}

@test "a report on an old round counts, but leaves newer figures alone" {
	fl-feedback id=1 reward=5 round=2
	fl-feedback id=1 reward=9 round=1
	same "$(client 1 reward,tried,last_round)" "reward=5 tried=2 last_round=2"
}

@test "a loss becomes a reward over all the samples trained" {
	printf '%s\n' 'id=1 loss=0.5' 'id=2 loss=0.5 samples=40' 'id=3 loss=0.5 samples=9000' | fl-feedback
	same "$(line table fl-register --list --fields reward)" "50 20 300 100"
}

@test "--deadline holds a round open until all have answered or it has passed" {
	refuses 75 "round 1: 40s left until the deadline; missing: 2, 3" \
		fl-feedback --close --quorum 1 --deadline 1m --time 1020 id=1
	cp fl.state answered
	refuses 75 "1 ok of the 2 needed" fl-feedback --close --quorum 2 --deadline 1m --time 1060 id=1
	fl-feedback --close --quorum 1 --deadline 1m --time 1060 id=1
	printf 'id=%s status=failed\n' 2 3 | fl-feedback -s answered --close --quorum 1 --deadline 1m --time 1020
}

@test "--fastest makes stragglers late, with the mean reward and their own duration" {
	printf 'id=%s reward=%s duration=%s\n' 1 10 30 2 99 50 3 20 10 >reports
	same "$(line fl-feedback --close --fastest 2 --fields id,of reports)" "id=1 of=2 id=3 of=2"
	same "$(client 2 reward,duration,tried)" "reward=15 duration=50 tried=1"
	same "$(figures 1 ok,late,duration,clock)" "ok=2 late=1 duration=30 clock=30"
	same "$(line unchanged fl-feedback --close --fastest 2 --fields id,of reports)" "id=1 of=2 id=3 of=2"
}

@test "a round that nobody survives is 75, unless a quorum of 0 closes it empty" {
	refuses 75 "0 ok of the 2 needed; missing: 1, 2, 3" fl-feedback --close --fastest 2 /dev/null
	same "$(fl-feedback --close --quorum 0 --time 1007 /dev/null)" ""
	same "$(figures 1 closed,ok,missing,duration)" "closed=1007 ok=0 missing=3 duration=7"
	unchanged refuses 75 "round 5: it has no cohort and no reports" fl-feedback --close --round 5 /dev/null
}

@test "reports can open a round, which can still be drawn" {
	fl-feedback id=4 reward=1 round=5
	same "$(fl-select --round 5 -k 2 | wc -l)" 2
	same "$(figures 2 round,cohort,ok)" "round=5 cohort=2 ok=1"
}

@test "a client removed in mid-round may answer for that round alone" {
	fl-register --remove 1
	fl-feedback id=1 reward=2
	unchanged refuses 65 "unknown client 1" fl-feedback id=1 round=2
}

@test "one bad report rejects the batch, by line and cause" {
	bad() {
		printf 'id=1 loss=1\n%s\n' "$1" >rows
		unchanged refuses 65 "rows:2: $2" fl-feedback rows
	}
	bad 'id=nobody loss=1' 'unknown client nobody'
	bad 'loss=1' 'the row has no id'
	bad 'id=2 reward=NaN' 'reward: "NaN" is not a number'
	bad 'id=2 loss=inf' 'loss: "inf" is not a number'
	bad 'id=2 samples=abc' 'samples: "abc"'
	bad 'id=2 weight=-1' 'weight: "-1"'
	bad 'id=2 round=0' 'round: "0" is not a whole number from 1'
	bad 'id=2 status=fine' 'status: "fine" is not ok, failed or late'
	bad 'id=2 xxh3=12' 'xxh3: "12" is not 16 hexadecimal digits'
	bad 'id=4 loss=1' 'no round chose 4; give round= or --round'
	printf '%s\n' id=1 'id=2 round=2' >rows
	unchanged refuses 64 "the reports are for rounds 1 to 2" fl-feedback --close rows
	unchanged refuses 64 "go with --close" fl-feedback --quorum 1 id=1
}

@test "fl-status sums up the rounds, and says who has not reported" {
	printf 'id=%s samples=%s loss=%s metric=%s duration=%s\n' 1 10 1 0.5 3 2 30 2 0.9 4 |
		fl-feedback --close --quorum 2 --time 1005
	fl-select --all --time 1010
	fl-feedback id=2 status=failed
	same "$(fl-status)" "clients   4 (4 eligible, 2 tried)
samples   400
settings  policy=random
rounds    2, 1 open
round 1   closed: 3 chosen, 2 ok, loss 1.75, metric 0.8, took 4s; no report from 3
round 2   open: 4 chosen, 0 ok; failed: 2; waiting for 1, 3, 4"
	same "$(fl-status --rounds)" "round=1 opened=1000 closed=1005 cohort=3 ok=2 failed=0 late=0 missing=1 samples=40 loss=1.75 metric=0.8 reward=35 duration=4 clock=4 policy=random seed=233 eligible=3
round=2 opened=1010 cohort=4 ok=0 failed=1 late=0 missing=3 policy=random seed=233 eligible=4"
}

@test "fl-status --plot draws the rounds, and a name stays text in it" {
	fl-feedback --close --quorum 1 id=1 loss=0.5
	mv fl.state '<b>.state'
	fl-status -s '<b>.state' --plot run.svg
	grep -q '&#60;b&#62;.state' run.svg
	run ! grep '<b>' run.svg
	refuses 64 "that is the state itself" fl-status -s '<b>.state' --plot './<b>.state'
}

@test "a success without figures lifts the reward that a failure left" {
	printf '%s\n' 'id=1 status=failed' 'id=2 status=failed' 'id=3 reward=7' | fl-feedback
	fl-feedback id=1
	printf '%s\n' 2 3 | fl-feedback --round 2
	same "$(line table fl-register --list --fields reward)" "100 100 7 100"
}
