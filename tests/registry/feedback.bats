load ../common/helpers
load ../common/selection

setup() {
	enter_scratch
	clients 4 samples=100
	fl-select -k 3 --time 1000 --where 'id<4' >/dev/null
}

@test "closing prints the ok reports in id order, and the same ones again" {
	printf '%s\n' 'id=3 loss=0.3 model="my model"' 'id=1 loss=0.1' id=2 >reports
	run -0 fl-feedback --close reports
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

@test "a replaced report leaves nothing in the client's history" {
	fl-select --set policy=power-of-choice
	fl-register id=2 duration=8
	fl-feedback id=1 loss=0.5 duration=20
	printf 'id=%s loss=9 duration=90\n' 1 2 | fl-feedback --round 2
	fl-feedback id=1 status=failed round=2
	printf '%s\n' 1 2 | fl-feedback --round 2
	same "$(client 1 duration,reward,tried,failed)" "duration=20 reward=50 tried=2 failed=0"
	same "$(client 2 duration,reward,tried)" "duration=8 reward=100 tried=1"
	same "$(line fl-select -k 2 --explain --where 'id<3' --fields score)" "score=0.5 score=inf"
}

@test "a replaced report does not bring back a duration that was registered anew" {
	fl-feedback id=1 duration=20
	fl-feedback id=1 duration=90 round=2
	fl-register id=1 duration=5
	fl-feedback id=1 round=2
	same "$(client 1 duration)" duration=5
}

@test "a slip in --fields is 64, and loses no report" {
	printf 'id=%s epochs=2\n' 1 2 3 >reports
	refuses 64 'round 1 is closed, but not printed: --fields: "epocs" is not one of *, epochs' \
		fl-feedback --close --fields id,epocs reports
	same "$(line fl-feedback --close --fields epochs,loss /dev/null)" "epochs=2 epochs=2 epochs=2"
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
	fl-register -s new id=1
	refuses 75 "new: no round to close" fl-feedback -s new --close /dev/null
}

@test "a success without figures lifts the reward that a failure left" {
	printf '%s\n' 'id=1 status=failed' 'id=2 status=failed' 'id=3 reward=7' | fl-feedback
	fl-feedback id=1
	printf '%s\n' 2 3 | fl-feedback --round 2
	same "$(line table fl-register --list --fields reward)" "100 100 7 100"
}
