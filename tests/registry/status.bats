load ../common/helpers
load ../common/selection

setup() {
	enter_scratch
	clients 4 samples=100
	fl-select -k 3 --time 1000 --where 'id<4' >/dev/null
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
	fl-status '<b>.state' --plot - | cmp - run.svg
}

@test "--plot refuses a name that promises another format, or that is a state" {
	cp fl.state other
	refuses 64 "run.png: the picture is SVG" fl-status --plot run.png
	unchanged refuses 64 "fl.state: the picture is SVG" fl-status --plot fl.state other
	refuses 64 "that is the state itself" fl-status --plot ./other fl.state other
	fl-status --plot RUN.SVG
	same "$(LC_ALL=C line ls)" "RUN.SVG fl.state fl.state.idx other other.idx"
}

@test "an output may have the longest name that a file can" {
	local name
	name=$(printf '%0251d.svg' 0)
	fl-status --plot "$name"
	same "$(tail -n 1 "$name") $(find . -name '*.part')" "</svg> "
}

@test "several states stand side by side, and one that is missing prints nothing" {
	cp fl.state other
	fl-feedback --close --quorum 1 id=1 metric=0.5 duration=9
	fl-feedback -s other --close --quorum 1 id=1 metric=0.7 duration=4
	same "$(line fl-status --rounds --fields state,metric,clock --format csv fl.state other)" \
		"state,metric,clock fl.state,0.5,9 other,0.7,4"
	same "$(fl-status other)" "$(fl-status -s other)"
	same "$(fl-status fl.state other | grep -A 1 '^state' | tail -n 2)" $'state     "other"\nclients   4 (4 eligible, 1 tried)'
	fl-status --plot both.svg fl.state other
	same "$(grep -c '<polyline' both.svg) $(grep -c '>other<' both.svg)" "4 1"
	refuses 66 "absent: no such state" fl-status --rounds fl.state absent
	refuses 64 "not both" fl-status -s fl.state other
}

@test "--fields takes every key that some round could have, and refuses a slip" {
	local keys
	fl-select -s empty --set policy=oort
	fl-select -k 1 --key job --lease 1 --set policy=oort --set blacklist_rounds=1
	fl-select -k 1 --set policy=power-of-choice
	fl-feedback --close --round 1 --quorum 1 id=1 samples=1 loss=1 metric=1
	keys=$(fl-status --rounds --format csv fl.state | sed -n 1p)
	same "$(fl-status -s empty --rounds --format csv --fields "$keys")" "$keys"
	refuses 64 '--fields: "metrc" is not one of *metric' fl-status --rounds --fields round,metrc
}

@test "a slip in --fields is refused for a server's records too" {
	run -0 fl-serve -- fl-status --server ./fl.sock --fields kind,waiting_for --format csv
	matches "$output" "*kind,waiting_for*"
	run -64 fl-serve -- fl-status --server ./fl.sock --fields waiting
	matches "$output" '*--fields: "waiting" is not one of*'
}

@test "the example compares policies on simulated devices" {
	rm fl.state*
	ln -s "$FL_BUILD/examples/digits/train" train
	run -0 "$ROOT/examples/policies/run" 2000 2 random oort
	matches "$output" $'random  * ends at *%; 90% at: never\noort  * ends at *'
	same "$(fl-register -s oort --count) $(grep -c '<polyline' policies.svg)" "2000 8"
	same "$(line fl-status --rounds --fields policy,ok random oort)" \
		"policy=random ok=10 policy=random ok=10 policy=oort ok=10 policy=oort ok=10"
}
