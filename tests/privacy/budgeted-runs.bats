#!/usr/bin/env bats
# fl-run under a ledger, with local trainers.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs
load ../common/secure

BUDGET=(--clip 20 --epsilon 2 --delta 1e-5 --ledger ledger)
QUIET=(--clip 20 --epsilon 1e8 --delta 1e-5 --ledger ledger --noise 0.001)
charged_rounds() { fl-budget --charges ledger --fields round | xargs; }

@test "the noise is calibrated for --rounds, and each round shows the epsilon spent" {
	train --rounds 3 "${BUDGET[@]}"
	same "$(fl-status --rounds --fields epsilon)" "$(fl-budget --charges ledger --fields epsilon)"
	same "$(fl-status --rounds --fields noise | sort -u)" "$(fl-budget --rounds 3 --delta 1e-5 --epsilon 2 --fields noise)"
	matches "$(fl-budget ledger)" "epsilon=1.99*"
	cp out/last.txt before
	train --rounds 3 "${BUDGET[@]}"
	refuses 77 "ledger: over budget: epsilon 1.99* of 2 is spent" train --rounds 4 "${BUDGET[@]}"
	refuses 77 "ledger: no noise keeps --rounds 1000 within" train --rounds 1000 --run other --out other "${BUDGET[@]}"
	cmp before out/last.txt
	same "$(called) $(charged_rounds)" "abc/abc/abc round=1 round=2 round=3"
	refuses 0 "ledger: epsilon 1.99* of 2 is spent already, so the noise is" train --run other --out other "${BUDGET[@]}"
}

@test "a run that asks for more than its budget is warned, trains until that is spent, and exits 77" {
	run -77 train --rounds 5 "${BUDGET[@]}" --noise 3
	same "${lines[0]}" "fl-run: ledger: the budget allows 2 more rounds of the 5 wanted, and the run stops there"
	matches "${lines[1]}" "fl-run: ledger: over budget*"
	same "$(called)" abc/abc
	[[ -s out/last.txt ]]
}

@test "a failed client adds zero, and the divisor stays the first round's population" {
	trainer <<<'report=samples=$FL_ROUND$FL_ROUND; [ $FL_ID != b ] || exit 1'
	train "${QUIET[@]}" 2>/dev/null
	near "$(<out/last.txt)" "(1 + 20) / 3" 0.06
	train --rounds 2 --sites a,b,c,d "${QUIET[@]}" 2>/dev/null
	near "$(<out/last.txt)" "7 + (1 + 20 + 20) / 3" 0.09
}

@test "an empty round is noised and charged, and is not drawn again" {
	train --rounds 2 --sample-rate 1e-9 "${BUDGET[@]}" --noise 1
	[[ ! -e calls && $(<out/last.txt) != 0 ]]
	same "$(fl-status --rounds --fields cohort,sample_rate | xargs) $(charged_rounds)" \
		"cohort=0 sample_rate=1e-09 cohort=0 sample_rate=1e-09 round=1 round=2"
}

@test "a cohort that was not sampled at the budget's rate is not used" {
	trainer <<<'exit 1'
	run -75 train
	train --sample-rate 1e-9 "${BUDGET[@]}" --noise 1
	same "$(called) $(charged_rounds)" "abc round=1"
}

@test "kills at every write give one charge a round, and the model of an undisturbed copy" {
	set -- "${BUDGET[@]}" --noise 4 --optimizer avgm
	train "$@"
	mkdir copy
	cp -r fl.state ledger* out train zero.txt copy
	(cd copy && train --rounds 3 "$@")
	kill_later_each_time fl-run --model zero.txt --out out --rounds 3 --sites a,b,c "$@" -- ./train
	cmp out/last.txt copy/out/last.txt
	same "$(charged_rounds)" "round=1 round=2 round=3"
}

@test "a restored state refunds nothing, and a ledger that is older, other or gone is refused" {
	train "${QUIET[@]}"
	fl-state backup backup
	cp ledger old-ledger
	train --rounds 2 "${QUIET[@]}"
	cp out/last.txt second
	cp -r backup/. .
	train --rounds 2 "${QUIET[@]}"
	cmp second out/last.txt
	cp -r backup/. .
	trainer <<<'value=3'
	train --rounds 2 "${QUIET[@]}"
	same "$(charged_rounds)" "round=1 round=2 round=2"
	mv old-ledger ledger
	refuses 65 "ledger: *older*" train --rounds 3 "${QUIET[@]}"
	refuses 65 "ledger: *older*" train --run other --out other "${QUIET[@]}"
	rm ledger ledger.key
	refuses 66 "ledger: *" train --rounds 3 "${QUIET[@]}"
	train -s fresh --out fresh.out "${QUIET[@]}"
	refuses 65 "ledger: *" train --rounds 3 "${QUIET[@]}"
	refuses 65 'run fedavg began with the rule "*epsilon=*' train --rounds 3 --clip 20
}

@test "an adaptive clip is stored with the round, and a restart goes on from it" {
	set -- --sites a,b,c,d "${QUIET[@]}" --clip 2000 --clip-quantile 0.1
	train --rounds 2 "$@"
	train --rounds 3 "$@"
	mapfile -t clips < <(fl-status --rounds --fields clip | cut -d = -f 2)
	same "${clips[0]}" 2000
	near "${clips[1]}" "2000 * exp(-0.18)" 130
	near "${clips[2]}" "${clips[1]} * exp(-0.18)" 110
	refuses 64 "--clip-quantile: with the noise*" train --run few --out few "${BUDGET[@]}" --ledger few.ledger --clip-quantile 0.5
}

@test "options that would void the guarantee are refused before anybody trains" {
	for option in "-k 1" "--fraction 0.5" "--min 1" "--quorum 1" "--fastest 1" "--best max" \
		"--patience 1" "--before true" "--select true" "--reduce true"; do
		# shellcheck disable=SC2086 # The words are arguments.
		refuses 64 "${option% *}* does not go with --ledger" train "${BUDGET[@]}" $option
	done
	refuses 64 "--noise-seed does not go with --ledger" train "${BUDGET[@]}" --noise 1 --noise-seed 1
	refuses 64 "--ledger needs --op mean, not median" train "${BUDGET[@]}" --op median
	refuses 64 "--ledger needs --workflow fedavg, not cyclic" train "${BUDGET[@]}" --workflow cyclic
	refuses 64 "--sample-rate needs --ledger" train --sample-rate 0.5
	refuses 64 "its policy is oort" train "${BUDGET[@]}" --set policy=oort
	[[ ! -e calls ]]
}

@test "in a cyclic run, --noise-seed gives each site noise of its own" {
	trainer <<<'echo "$value" >>seen; cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1; exit'
	train --workflow cyclic --clip 1 --noise 1 --noise-seed 7
	same "$(cat seen out/last.txt | awk 'NR > 1 { printf "%.6f\n", $1 - last } { last = $1 }' | sort -u | wc -l)" 3
}
