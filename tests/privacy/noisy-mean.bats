#!/usr/bin/env bats
# fl-allreduce under a ledger, and fl-select --sample-rate.
load ../common/helpers
load ../common/allreduce
load ../common/secure

# release OPTION...: with a budget that no test here spends, unless it gives another.
release() { fl-allreduce --no-sync --clip 2 --epsilon 1e8 --delta 1e-5 --ledger ledger "$@"; }
charges() { fl-budget --charges "${1:-ledger}" | wc -l; }

# Over 40,000 draws the deviation is known to 0.35%, so 3% is over eight times that.
@test "zero updates give the deviation Z x C / (Q x N) for any cohort, even none" {
	make-model 0.safetensors w:F64:40000=0
	for cohort in "" 0.safetensors "0.safetensors 0.safetensors 0.safetensors"; do
		# shellcheck disable=SC2086 # The words are arguments.
		release --base 0.safetensors --noise 3 --sample-rate 0.1 --population 40 $cohort -o out.txt
		near "$(deviation <out.txt)" 1.5 0.045
	done
	release --base 0.safetensors --noise 3 --population 6 --from /dev/null -o out.txt
	near "$(deviation <out.txt)" 1 0.03
}

@test "updates are clipped, count once whatever their weights, and are divided by the expected number" {
	texts '1 1' '7 9' '2 1' '1 nan'
	printf '%s\n' 'id=a samples=1000 model=2.txt' 'id=b samples=1 model=3.txt' 'id=c status=failed' >list
	matches "$(release --base 1.txt --noise 0.001 --population 4 --from list -o out.txt --summary)" \
		"model=out.txt weight=4 xxh3=* epsilon=* clip=2"
	read -r x y <out.txt
	near "$x" "1 + (1.2 + 1) / 4" 0.005
	near "$y" "1 + 1.6 / 4" 0.005
	read -r x y < <(release --base 1.txt --noise 0.001 --deltas --optimizer avgm --rate 10 1.txt)
	near "$x" 11 0.2
	refuses 65 "4.txt: element 1 is NaN" release --base 1.txt --noise 0.001 2.txt 4.txt
	same "$(charges)" 2
	refuses 0 "4.txt: element 1 is NaN; it adds zero" release --base 1.txt --noise 0.001 --skip-bad 2.txt 4.txt -o out.txt
	near "$(cut -d ' ' -f 1 out.txt)" 1.6 0.01
}

@test "a retry gives the same bytes free, and a changed input gives unrelated noise and a charge" {
	make-model 0.safetensors w:F64:70000=0
	make-model --seed 1 1.safetensors w:F64:70000
	make-model 2.safetensors w:F64:70000=0.000001
	set -- --base 0.safetensors --noise 1
	release "$@" 1.safetensors 0.safetensors -o first.safetensors -j 1
	release "$@" 0.safetensors 1.safetensors -j 3 | cmp - first.safetensors
	taskset -c 0 fl-allreduce "$@" --clip 2 --epsilon 1e8 --delta 1e-5 --ledger ledger [01].safetensors |
		cmp - first.safetensors
	same "$(charges)" 1
	release "$@" 1.safetensors 2.safetensors -o second.safetensors
	same "$(charges)" 2
	near "$(paste <(fl-model cat first.safetensors) <(fl-model cat second.safetensors) |
		awk '{ print $1 - $2 }' | deviation)" "sqrt(2)" 0.04
}

@test "two rounds with the same sum do not share their noise" {
	texts 0 5
	[[ $(release --base 1.txt --noise 1 --population 1) != \
		"$(release --base 2.txt --noise 1 --population 1 | awk '{ printf "%.17g", $1 - 5 }')" ]]
	[[ $(release --base 1.txt --noise 1 --population 1 --round 1) != \
		"$(release --base 1.txt --noise 1 --population 1 --round 2)" ]]
	same "$(charges)" 4
}

@test "a sampled round that is released twice is charged as one release with less noise" {
	texts 0 1 2
	for update in 2.txt 3.txt 3.txt; do
		release --base 1.txt --noise 1 --sample-rate 0.05 --population 20 --round 7 $update >/dev/null
	done
	matches "$(fl-budget --charges ledger --fields noise | xargs)" "noise=1 noise=0.707106781186547?"
	refuses 0 "2.txt: it is named twice" release --base 1.txt --noise 1 2.txt 3.txt 2.txt -o out.txt
}

@test "of those that race for the last charge, one gets it, and the others release nothing" {
	texts 0 0.1 0.2 0.3 0.4 0.5
	for i in 2 3 4 5 6; do
		{
			code=0
			release --epsilon 1 --base 1.txt $i.txt -o out$i.txt 2>/dev/null || code=$?
			echo $code >>codes
		} &
		pids+=($!)
	done
	wait "${pids[@]}"
	same "$(sort codes | xargs)" "0 77 77 77 77"
	same "$(find . -name '*out*' | wc -l) $(charges)" "1 1"
	matches "$(fl-budget ledger)" "epsilon=0.99* noise=3.731 *"
}

@test "a kill at any write costs one charge, and nothing is released before it" {
	texts 0 1
	kill_later_each_time fl-allreduce --base 1.txt --clip 1 --epsilon 1 --delta 1e-5 --ledger ledger 2.txt -o out.txt
	same "$(charges)" 1
	run -137 strace -qq -o /dev/null -e trace=pwrite64 -P "$PWD/ledger2" -e inject=pwrite64:signal=KILL:when=2 \
		fl-allreduce --base 1.txt --clip 1 --epsilon 1 --delta 1e-5 --ledger ledger2 2.txt -o out2.txt
	same "$(charges ledger2)" 0
	[[ ! -s out2.txt && ! -s .out2.txt.part ]]
}

@test "an update's integers, metadata and side files do not reach the result" {
	mkdir base site
	make-model --metadata note=base base/model.safetensors w:F32:2=0 n:I64:1=5 bn.running_var:F32:99=0.001
	make-model --metadata note=marker site/model.safetensors w:F32:2=1 n:I64:1=424242 bn.running_var:F32:99=0.001
	echo '{"by": "base"}' >base/config.json
	echo '{"by": "marker"}' | tee site/config.json >site/notes.json
	release --base base --noise 1 site -o out/ 2>/dev/null
	same "$(values out n)" 5
	run -1 grep -r marker out
	cmp base/config.json out/config.json
	run -1 grep -e '^-' <(fl-model cat out bn.running_var)
}

@test "an adaptive clip approaches the updates' median norm from below and from above" {
	echo 0 >0.txt
	for i in {1..20}; do awk "BEGIN { print 0.895 + $i / 100 }" >"u$i.txt"; done
	for clip in 0.1 10; do
		for _ in {1..32}; do
			clip=$(release --base 0.txt --noise 1 --clip "$clip" --clip-quantile 0.5 u*.txt -o out.txt --summary)
			clip=${clip##*=}
		done
		near "$clip" 1 0.12
	done
	refuses 64 "--clip-quantile: with the noise 2, a round must expect more than 20 clients" \
		release --base 0.txt --noise 2 --clip-quantile 0.5 u*.txt -o out.txt --summary
}

@test "options that would void the guarantee are refused, and make no ledger" {
	texts 0
	for option in "--op median" "--op sum" "--noise 1 --noise-seed 1" "--quorum 1" "--weights 1" --explain; do
		# shellcheck disable=SC2086 # The words are arguments.
		refuses 64 "does not go with --ledger" release --base 1.txt $option 1.txt
	done
	refuses 64 "--population is needed" release --base 1.txt --sample-rate 0.5 1.txt
	refuses 64 "--population is needed" release --base 1.txt --from /dev/null
	refuses 64 "--noise: with --ledger it is from 0.001 to 1000" release --base 1.txt --noise 0 1.txt
	refuses 64 "--clip needs --base" release 1.txt
	refuses 64 "--epsilon needs --ledger" fl-allreduce --epsilon 1 1.txt
	refuses 64 "--ledger needs --clip" fl-allreduce --ledger ledger --epsilon 1 --delta 1e-5 1.txt
	same "$(listing)" 1.txt
}

# The sizes are of 60 draws from 400 at 0.25: their mean is 100 +- 1.1, and their deviation 8.7 +- 0.8.
@test "sampled cohorts differ between fresh states, have binomial sizes, and are repeated as drawn" {
	seq 400 | fl-register --no-sync
	cp fl.state other
	fl-select --sample-rate 0.25 >first
	run -1 cmp -s first <(fl-select -s other --sample-rate 0.25)
	fl-select --sample-rate 0.25 --round 1 | cmp - first
	for _ in {2..60}; do fl-select --no-sync --sample-rate 0.25 >/dev/null; done
	fl-status --rounds --fields cohort | cut -d = -f 2 >sizes
	near "$(awk '{ sum += $1 } END { print sum / NR }' sizes)" 100 7
	near "$(awk '{ print $1 - 100 }' sizes | deviation)" 9.2 5
	same "$(fl-select --sample-rate 1 | wc -l) $(fl-select --sample-rate 1e-9 | wc -l)" "400 0"
	refuses 64 "--sample-rate decides the cohort's size" fl-select --sample-rate 0.5 -k 2
	refuses 64 "--sample-rate draws in secret" fl-select --sample-rate 0.5 --seed 2
	refuses 64 "its policy is oort, but a sample rate needs" fl-select --sample-rate 0.5 --set policy=oort
}
