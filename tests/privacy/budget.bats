#!/usr/bin/env bats
# fl-budget, on plans and on ledgers.
load ../common/helpers

SAMPLE=$ROOT/tests/data/formats/ledger-1

# between VALUE LEAST MOST: each is an expression of awk.
between() {
	awk "BEGIN { exit !($1 >= $2 && $1 <= $3) }" || same "$1" "from $2 to $3"
}

@test "epsilon is never under dp-accounting's lower bound, and within 1% of its upper bound" {
	local rate noise rounds delta upper lower answer count=0
	while read -r rate noise rounds delta _ upper lower; do
		answer=$(fl-budget --sample-rate "$rate" --noise "$noise" --rounds "$rounds" \
			--delta "$delta" --fields epsilon)
		between "${answer#*=}" "$lower" "$upper * 1.01"
		count=$((count + 1))
	done < <(tail -n +2 "$ROOT/tests/data/privacy/epsilon.tsv")
	same $count 30
}

@test "calibrated noise is dp-accounting's, and stays within the epsilon asked for" {
	local rate rounds delta epsilon wanted spent noise count=0
	while read -r rate rounds delta epsilon _ wanted; do
		fl-budget --sample-rate "$rate" --epsilon "$epsilon" --rounds "$rounds" \
			--delta "$delta" --fields epsilon,noise >answer
		read -r spent noise <answer
		between "${noise#*=}" "$wanted - 0.0011" "$wanted * 1.01"
		between "${spent#*=}" "$epsilon * 0.99" "$epsilon"
		count=$((count + 1))
	done < <(tail -n +2 "$ROOT/tests/data/privacy/calibrate.tsv")
	same $count 6
}

@test "a plan samples everybody unless it is given a rate" {
	same "$(fl-budget --rounds 10 --delta 1e-5 --noise 2)" \
		"epsilon=7.511276 noise=2 sample_rate=1 delta=1e-05 rounds=10"
}

@test "an epsilon that no noise reaches is a plain no" {
	refuses 1 "--epsilon: 0.1 needs more noise than the limit of 1000" \
		fl-budget --rounds 1e6 --delta 1e-5 --epsilon 0.1
}

@test "a plan that is incomplete, or given beside a ledger, is refused" {
	refuses 64 "give a ledger, or --rounds and --delta with*" fl-budget --rounds 1 --noise 1
	refuses 64 "give only one" fl-budget --rounds 1 --delta 0.1 --noise 1 --epsilon 1
	refuses 64 "--charges needs a ledger" fl-budget --charges
	refuses 64 "a: give a ledger or the options of a plan, not both" fl-budget a --delta 0.1
	refuses 64 "*tag*" fl-budget "$SAMPLE" --fields tag
}

@test "a ledger of version 1 is read without its key, and is left as it is" {
	{ cat "$SAMPLE" && printf '@=charge time=1'; } >ledger
	cp ledger before
	chmod a-w ledger
	same "$(fl-budget ledger)" \
		"epsilon=0.995809 noise=4 sample_rate=1 delta=1e-05 budget=3 charges=3 ledger=56c6a3b10f7b0884"
	same "$(fl-budget --charges ledger --format csv --fields run,round,sample_rate,noise | tr -d '\r')" \
		$'run,round,sample_rate,noise\nfedavg,1,0.1,2\nfedavg,2,0.1,2\nsecond try,1,1,4'
	cmp ledger before
	same "$(echo ledger*)" ledger
}

@test "a ledger without charges has spent nothing, and has no noise" {
	head -n 3 "$SAMPLE" >ledger
	matches "$(fl-budget ledger)" "epsilon=0 delta=1e-05 budget=3 charges=0 ledger=*"
	same "$(fl-budget --charges ledger)" ""
}

@test "a missing, damaged, newer or foreign ledger is refused by name" {
	refuses 66 "ledger: No such file or directory" fl-budget ledger
	: >ledger
	refuses 66 "ledger: the ledger is empty" fl-budget ledger
	sed '6s/noise=2/noise=9/' "$SAMPLE" >ledger
	refuses 65 "ledger:7: damaged: lines 6 to 7 do not match their checksum" fl-budget --charges ledger
	sed '1s/1/2/' "$SAMPLE" >ledger
	refuses 65 "ledger:1: ledger version 2 needs a newer flpipe*" fl-budget ledger
	refuses 65 "state-1:1: not a ledger file" fl-budget "${SAMPLE%/*}/state-1"
}
