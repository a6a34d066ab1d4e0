#!/usr/bin/env bats
# The workflows and the simulation, on one machine.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

@test "the example trains the digits to 90% under each workflow, and scores them" {
	ln -sf "$FL_BUILD/examples/digits/train" train
	run -0 "$ROOT/examples/workflows/run"
	same "${#lines[@]} $(grep -cP '\ttest\t0\.9' <<<"$output")" "13 3"
}

@test "cyclic hands the model on in the order of --sites, from the starter" {
	trainer <<<'echo "$value" >>given'
	train --workflow cyclic --sites c,a,b --start a --rounds 2 -j 3
	same "$(called) $(xargs <given) $(<out/last.txt)" "abc/abc 0 1 11 111 112 122 222"
	: >calls
	fl-run --workflow cyclic --run all --start b --rounds 1 --model zero.txt --out out -- ./train
	train --workflow cyclic --run listed --sites c,b,a
	same "$(called)" "bcacba"
}

@test "a random order follows the seed, has everyone in each pass, and nobody twice running" {
	local options=(--workflow cyclic --order random --start c --rounds 12) first
	train "${options[@]}" --seed 1
	first=$(called)
	same "${first:0:1} $(<out/last.txt)" "c 1332"
	(($(tr / '\n' <<<"$first" | sort -u | wc -l) > 2))
	run -1 grep -E '(.)/\1' <<<"$first"
	: >calls
	train "${options[@]}" --seed 1 -s same.state --out same
	same "$(called)" "$first"
	: >calls
	train "${options[@]}" --seed 2 -s other.state --out other
	[[ $(called) != "$first" ]]
}

@test "in cyclic, a site that fails is skipped if the quorum allows, and else waited for" {
	trainer <<<'[ "$FL_ID" != b ] || [ -e mended ] || exit 1'
	run -0 train --workflow cyclic --quorum 2 --run skips
	same "$(called) $(<out/last.txt) $(outcome 1 b)" "abc 101 failed: the trainer exited with status 1"
	: >calls
	run -75 train --workflow cyclic
	touch mended
	train --workflow cyclic
	same "$(called) $(<out/last.txt)" "abbc 111"
}

@test "in cyclic, a difference is clipped and added to the model that was given" {
	trainer <<<'value=0'
	train --workflow cyclic --deltas --clip 20 --rounds 2
	same "$(<out/last.txt)" 62
}

@test "a pass lasts as long as its turns together" {
	trainer <<<'report=duration=0.$(echo "$FL_ID" | tr abc 124)'
	train --workflow cyclic --rounds 3
	same "$(fl-status --rounds --fields duration,clock | tail -n 1)" "duration=0.7 clock=2.1"
}

@test "the starter's own model is the first" {
	echo 500 >b.txt
	local options=(--workflow cyclic --sites "a,b" --rounds 1 --out out --own-model '{id}.txt')
	run -75 fl-run "${options[@]}" --start a -- ./train
	same "${lines[-1]}" "fl-run: --start: a gave no model: a.txt: No such file or directory"
	fl-run "${options[@]}" --start b -- ./train
	same "$(called) $(<out/last.txt)" "ba 511"
}

aggregators() { sed -n 's/^@=note name="progress .* aggregator=\([a-z]\).*/\1/p' "$1" | tr -d '\n'; }

@test "a swarm gives fedavg's model, from aggregators that rotate by the seed" {
	train --workflow swarm --rounds 12
	train --workflow swarm --rounds 12 -s same.state --out same -j 3
	train --workflow swarm --rounds 12 -s named.state --out named --aggregators b,z
	same "$(<out/last.txt) $(<named/last.txt) $(aggregators same.state)" "444 444 $(aggregators fl.state)"
	same "$(aggregators fl.state | fold -w 1 | sort -u | xargs)" "a b c"
	same "$(aggregators named.state | fold -w 1 | sort -u | xargs)" "b z"
}

@test "when an aggregator fails the next takes over, and the state says so" {
	trainer <<<'[ "$FL_ID" != c ] || mkdir out/.models/swarm/merged.txt'
	run -75 train --workflow swarm
	same "${lines[-1]}" "fl-run: round 1: no site could reduce it"
	same "$(aggregators fl.state | fold -w 1 | sort | xargs)" "a b c"
	same "$(grep -o 'name="aggregator swarm" round=1 id=. status=failed term=.' fl.state | cut -d = -f 6 | xargs)" "1 2 3"
	matches "$(fl-status)" "*round 1: failed to reduce: *"
	rmdir out/.models/swarm/merged.txt
	train --workflow swarm
	same "$(called) $(<out/last.txt)" "abc 37"
}

@test "evaluate gives every cell, a reason in each empty one, and repeats only the gaps" {
	local options=(--workflow evaluate --sites "a,b" --site-models --own-model 'own/{id}.txt')
	trainer <<<'[ "$FL_ID$value" != b0 ] || [ -e mended ] || exit 1; report="samples=2 metric=$value"'
	mkdir own
	echo 7 >own/a.txt
	run -75 "${RUN[@]}" "${options[@]}" -- ./train
	same "${lines[-1]}" "fl-run: out/evaluation.tsv: 3 of 6 cells are empty; the same command tries those again"
	same "$(cut -f 1-4,6,8 out/evaluation.tsv | tr '\t' '|')" "model|site|status|samples|metric|reason
zero.txt|a|ok|2|0|
zero.txt|b|failed|||the trainer exited with status 1
site:a|a|ok|2|7|
site:a|b|ok|2|7|
site:b|a|failed|||b gave no model: own/b.txt: No such file or directory
site:b|b|failed|||b gave no model: own/b.txt: No such file or directory"
	run -0 "${RUN[@]}" "${options[@]}" --quorum 0 -- ./train

	touch mended
	echo 8 >own/b.txt
	: >calls
	"${RUN[@]}" "${options[@]}" -- ./train
	same "$(called evaluate) $(cut -f 6 out/evaluation.tsv | xargs)" "b/ab metric 0 0 7 7 8 8"

	echo 9 >own/a.txt
	: >calls
	"${RUN[@]}" "${options[@]}" -- ./train
	same "$(called evaluate) $(cut -f 6 out/evaluation.tsv | xargs)" "ab metric 0 0 9 9 8 8"
	same "$(fl-status --rounds)" ""
}

simulate() { "${RUN[@]}" --simulate "$@" -- ./train; }
rounds() { fl-status --rounds --fields opened,closed,ok,failed,late --format csv | tail -n +2 | xargs; }

@test "a simulation takes the modelled time, and does not train its stragglers" {
	printf '%s\n' 'id=a duration=50' 'id=b compute=10 bandwidth=4' 'id=c duration=1h' | fl-register
	simulate --rounds 2 --fastest 2 --set model_size=1K
	# b: 3 x 600 samples x 10 ms, and 2 x 8 kbit at 4 kbit/s.
	same "$(called) $(rounds) $(<out/last.txt)" "ba/ba 0,50,2,0,1 50,100,2,0,1 11"
	grep -q '^@=report round=2 id=b status=ok samples=1 duration=22 ' fl.state
	simulate --rounds 3 --deadline 30 --quorum 1
	matches "$(rounds)" "* 100,130,1,0,2"
}

@test "a simulation waits for clients to come online, and loses those who leave" {
	printf '%s\n' 'id=a duration=10 available=100-900' 'id=b duration=10 available=100-109' | fl-register
	run -0 simulate --rounds 1 -k 2 --quorum 1
	same "$output$(called) $(outcome 1 b)" "a failed: it went offline"
	matches "$(rounds)" "10[0-2].*,11[0-2].*,1,1,0"
	refuses 75 "too few clients: 1 eligible, 2 needed*; waited 60s" simulate --rounds 2 -k 2 --wait 1m
}

@test "a simulated pass takes the sum of its turns, and a client needs a speed" {
	printf '%s\n' 'id=a duration=3' 'id=b duration=4' | fl-register
	simulate --workflow cyclic --rounds 2
	same "$(rounds)" "0,7,2,0,0 7,14,2,0,0"
	fl-register id=c
	refuses 65 "client c is registered with no duration" simulate --rounds 1 --out other
}

@test "under every policy, a simulation is the same with any -j and in instalments" {
	ln -sf "$FL_BUILD/examples/digits/train" train
	"$ROOT/examples/digits/deal" --devices 30 >clients.csv
	./train --init zero.safetensors
	for policy in random oort weighted round-robin power-of-choice; do
		for plan in "whole 4 -j1" "parts 2 -j3" "parts 4 -j2"; do
			read -r name count jobs <<<"$plan"
			export FL_STATE=$policy.$name
			fl-register clients.csv
			fl-run --simulate --no-sync --rounds "$count" -k 3 --overcommit 2 --fastest 3 "$jobs" \
				--set "policy=$policy" --model zero.safetensors --out "$name" --run "$policy" -- ./train
		done
		cmp whole/last.safetensors parts/last.safetensors
		diff <(fl-status --rounds -s "$policy.whole") <(fl-status --rounds)
		fl-status --rounds | grep "^round=4 .* ok=3 failed=0 late=3 .* policy=$policy "
	done
}

@test "killed at one write after another, each workflow ends with the same bytes" {
	[[ -z ${FL_SANITIZED-} ]] || export ASAN_OPTIONS=detect_leaks=0 # The leak checker fails under strace.
	strace -qq -o /dev/null true || skip "needs ptrace"
	trainer <<<'report="samples=$((FL_ROUND % 2 + 1)) metric=$((FL_ROUND % 3))"'
	for options in "fedavg --optimizer adam --best max -k 2 -j 2" "cyclic --order random" \
		"swarm --op median --simulate --fastest 2"; do
		read -ra options <<<"--rounds 4 --save-every 1 --workflow $options"
		rm -rf ./*.state* out calm
		printf 'id=%s duration=%s\n' a 3 b 2 c 1 | fl-register
		cp fl.state calm.state
		fl-run -s calm.state --model zero.txt --out calm "${options[@]}" -- ./train
		kill_at_every_step "${options[@]}"
		diff -r -x logs calm out
		fl-status --check
	done
}
