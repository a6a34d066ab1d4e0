#!/usr/bin/env bats
# fl-run on one machine: rounds, quorums, results, and going on after a stop.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

digits() {
	ln -sf "$FL_BUILD/examples/digits/train" train
	"$ROOT/examples/digits/deal" >clients.csv
	./train --init zero.safetensors
}

@test "fedavg gives the bytes of the hand-written pipeline, with any -j" {
	digits
	"$ROOT/examples/digits/run" 4 >/dev/null
	for jobs in 1 3; do
		fl-register -s "$jobs.state" clients.csv
		fl-run -s "$jobs.state" --rounds 4 -k 10 --seed 1 --model zero.safetensors \
			--out "$jobs" --save-every 2 -j "$jobs" -- ./train
		cmp "$jobs/last.safetensors" models/4.safetensors
		cmp "$jobs/rounds/2.safetensors" models/2.safetensors
		same "$(cd "$jobs/rounds" && echo *)" "2.safetensors 4.safetensors"
	done
}

@test "with a policy, clipping and an optimiser, each step is the pipeline's" {
	local rule=(--op mean --clip 2 --optimizer yogi) moments=() round
	digits
	cp zero.safetensors 0.safetensors
	fl-register clients.csv
	for round in 1 2 3; do
		fl-select -k 4 --round "$round" --set policy=power-of-choice |
			xargs -n1 ./train "$((round - 1)).safetensors" | fl-feedback --round "$round" --close |
			fl-allreduce --from - "${rule[@]}" --base "$((round - 1)).safetensors" "${moments[@]}" \
				--moments-out "$round.moments" -o "$round.safetensors"
		moments=(--moments "$round.moments")
	done
	fl-register -s run.state clients.csv
	for round in 1 3; do
		fl-run -s run.state --rounds "$round" -k 4 --set policy=power-of-choice "${rule[@]}" \
			--model zero.safetensors --out out -- ./train
	done
	cmp out/last.safetensors 3.safetensors
}

@test "seeded noise is new in each round, and the same in each run" {
	trainer <<<'echo 0 >"$FL_OUTPUT"; echo samples=1; exit'
	train --rounds 2 --deltas --clip 1 --noise 1 --noise-seed 7 --save-every 1
	train --rounds 2 --deltas --clip 1 --noise 1 --noise-seed 7 --run again --out again
	cmp out/last.txt again/last.txt
	awk '{ v[NR] = $1 } END { exit !(v[1] != 0 && (v[2] - 2 * v[1])^2 > 1e-9) }' out/rounds/{1,2}.txt
}

@test "every format stays itself, a folder with its side files" {
	mkdir folder
	make-model folder/model.safetensors w:F32:2=1,2
	echo '{}' >folder/config.json
	for model in m.pt m.npz m.safetensors; do make-model "$model" w:F32:2=1,2; done
	head -c 8 /dev/zero >m.raw
	for model in folder m.pt m.npz m.safetensors m.raw; do
		fl-run --run "$model" --rounds 2 --sites a,b --model "$model" --out out --dtype F32 -- \
			sh -c 'cp -rT "$FL_MODEL" "$FL_OUTPUT"; echo samples=1'
		same "$(fl-model cat --dtype F32 "out/$(sed 's/^m/last/; s/folder/last/' <<<"$model")")" \
			"$(fl-model cat --dtype F32 "$model")"
		same "$(find "out/.models/$model" -mindepth 1 -maxdepth 1 | wc -l)" 1
	done
	cmp folder/config.json out/last/config.json
}

@test "a model larger than the memory that it takes passes through a run" {
	make-model big.safetensors w:F32:20M=1,2
	within_memory 48 fl-run --no-sync --rounds 1 --sites a,b --model big.safetensors --out out -- \
		sh -c 'cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1'
	cmp big.safetensors out/last.safetensors
}

@test "-j trainers work side by side, and no more" {
	trainer <<-'END'
		mkdir "busy.$FL_ID"; ls -d busy.* | wc -l >>counts
		until [ "$(wc -l <counts)" -ge 2 ]; do sleep 0.01; done
		rmdir "busy.$FL_ID"
	END
	train --sites a,b,c,d -j 2 --time-limit 30
	same "$(sort -n counts | tail -n 1)" 2
}

@test "repeating a finished run trains nothing, and a higher --rounds takes it further" {
	train --rounds 2
	rm out/last.txt
	train --rounds 2
	same "$(called) $(<out/last.txt)" "abc/abc 74"
	train --rounds 3
	run -0 train --rounds 1
	same "$output" "fl-run: run fedavg: it has completed 3 rounds already"
	same "$(called) $(<out/last.txt)" "abc/abc/abc 111"
}

@test "a run refuses another model, rule or workflow, but only once somebody has trained" {
	echo 1 >one.txt
	trainer <<<'exit 1'
	run -75 fl-run --rounds 1 --sites a,b,c --model one.txt --out out --op median -- ./train
	trainer </dev/null
	train
	same "$(<out/last.txt)" 37
	cp fl.state before
	refuses 65 'run fedavg began with the rule "op=mean", not "op=median"' train --op median
	refuses 65 'began with the workflow "fedavg", not "swarm"' train --workflow swarm --run fedavg
	refuses 65 'began with the venue "local", not "simulated"' train --simulate
	refuses 65 'began with the best "none", not "max"' train --best max
	cp one.txt zero.txt
	refuses 65 'began with the model "*.txt", not "*.txt"; give another --run' train
	cmp before fl.state
	train --run other
	same "$(<out/last.txt)" 38
}

@test "a first model that does not suit the rule is refused before anybody trains" {
	refuses 64 '--only: no tensor matches "head.?"' train --only 'head.?'
	refuses 65 'zero.txt: the rule "xor" is for integers' train --op xor
	refuses 66 "absent.pt: No such file" "${RUN[@]}" --workflow evaluate --model absent.pt --sites a -- ./train
	echo nan >zero.txt
	refuses 65 "zero.txt: element 0 is NaN" train
	[[ ! -e calls && ! -e fl.state ]]
}

@test "a run that goes on in another folder says where its model was" {
	train
	refuses 66 "elsewhere: the model of run fedavg after round 1 is not here" train --rounds 2 --out elsewhere
}

@test "a run whose own copy of the model is gone goes on from last.EXT, if that is the same" {
	train
	rm -r out/.models
	train --rounds 2
	same "$(<out/last.txt)" 74
	rm -r out/.models
	echo 75 >out/last.txt
	refuses 66 "after round 2 is not here" train --rounds 3
}

@test "a stored model that has rotted is refused, not trained on" {
	train
	echo 9 | tee out/.models/fedavg/*.txt >/dev/null
	refuses 65 "out/.models/fedavg/*.txt: it has changed" train --rounds 2
	same "$(called) $(<out/last.txt)" "abc 37"
	train --rounds 2
	same "$(called) $(<out/last.txt) $(cat out/.models/fedavg/damaged-*)" "abc/abc 74 9"
}

@test "short of its quorum a round stops, and repeating it tries only the failed" {
	trainer <<<'[ "$FL_ID$FL_ROUND" != b2 ] || [ -e mended ] || exit 1'
	run -75 train --rounds 2
	same "${lines[-1]} $(<out/last.txt)" "fl-run: round 2: 2 ok of the 3 needed; failed: b 37"
	run -0 fl-status
	matches "$output" "*
run       fedavg: 1 of 2 rounds, stopped: round 2: 2 ok of the 3 needed; failed: b
  b       round 2: failed: the trainer exited with status 1
  a       round 2: ok*"
	touch mended
	train --rounds 2
	same "$(called) $(<out/last.txt) $(fl-status | tail -n 1)" \
		"abc/abcb 74 run       fedavg: 2 of 2 rounds, complete"
}

@test "a round does not close on updates that all weigh nothing" {
	trainer <<<'[ -e mended ] || report=samples=0'
	run -75 train
	same "$(outcome 1 a)" "failed: its weight is 0, as are all the others"
	touch mended
	train
}

@test "at the deadline the slow are aborted and late, but a quorum is still needed" {
	trainer <<<'[ "$FL_ID" = a ] || { echo $$ >>pids; exec sleep 300; }'
	touch pids
	until [[ -e fl.state && $(outcome 1 a) == ok ]]; do
		run -75 train --deadline 0.2 -j 3
	done
	same "$output" "fl-run: round 1: 1 ok of the 3 needed; missing at the deadline: b, c"
	train --deadline 0.1 -j 3 --quorum 1
	same "$(outcome 1 b) $(<out/last.txt)" "late 1"
	all_gone pids
}

@test "--fastest ends a race at once, and otherwise goes by the durations" {
	trainer <<<'[ "$FL_ID" != b ] || exec sleep 300'
	train --fastest 2 -j 3
	same "$(outcome 1 b) $(<out/last.txt)" "late 50.5"
	trainer <<<'report=duration=$(echo "$FL_ID" | tr abc 912)'
	train --fastest 2 --run queue
	same "$(outcome 2 a) $(<out/last.txt)" "late 55"
}

@test "--best keeps the model that the next round scored best, the earlier of a tie, or the last" {
	trainer <<<'case $value in 37 | 111) report=metric=9 ;; *) report=metric=$((-value)) ;; esac'
	train --rounds 4 --best max
	same "$(<out/best.txt) $(<out/last.txt) $(called evaluate)" "37 148 abc"
	matches "$(fl-status)" "*4 of 4 rounds, best metric 9 after round 1, complete"
	train --rounds 4 --best min --run least
	same "$(<out/best.txt)" 148
	trainer </dev/null
	run -0 train --best max --run none --out none
	same "$output $(cd none && echo *.txt)" \
		"fl-run: --best: no report had a metric, so there is no best model last.txt"
}

@test "too few clients are status 75, unless they come within --wait" {
	refuses 66 "fl.state: no such state" "${RUN[@]}" --rounds 1 -- ./train
	fl-register id=a
	refuses 75 "too few clients: 1 eligible, 2 needed" "${RUN[@]}" --rounds 1 -k 2 -- ./train
	spawn "${RUN[@]}" --rounds 1 -k 2 --wait 1m -- ./train
	eventually eval 'fl-status | grep -q running'
	fl-register id=b
	wait $!
	same "$(<out/last.txt)" 5.5
}

@test "a run has one fl-run, shows whom it waits for, stops at a signal and goes on" {
	trainer <<<'[ "$FL_ID$FL_ROUND" != b2 ] || [ -e go ] || { echo $$ >pids; exec sleep 300; }'
	spawn "${RUN[@]}" --rounds 2 --sites a,b,c -j 3 -- ./train 2>said
	local pid=$!
	eventually eval "fl-status 2>&1 | grep -qx 'run  *fedavg: 1 of 2 rounds, running as process $pid; waiting for b'"
	eventually has_lines pids 1
	refuses 75 "fl.state: run fedavg: in use by another fl-run (process $pid)" train --out other
	refuses 75 "out: in use by another fl-run (process $pid)" train --run other
	kill -TERM "$pid"
	ends_with 75 "$pid"
	all_gone pids
	same "$(<said) $(<out/last.txt)" "fl-run: run fedavg: stopped by a signal; the same command goes on 37"
	touch go
	: >calls
	train --rounds 2
	same "$(called) $(<out/last.txt)" "b 74"
}

@test "progress shows on a terminal only" {
	trainer <<<'until grep -qs "round 1 of 1: 0 of 1 done" screen; do sleep 0.05; done'
	TERM=xterm script -qefc "${RUN[*]} --rounds 1 --sites a --time-limit 30 -- ./train" screen </dev/null >/dev/null
	same "$(<out/last.txt)" 1
}

@test "a full disk stops the run with nothing lost" {
	needs_namespaces
	make-model big.safetensors w:F32:100K=1,2
	cat >commands <<-'END'
		run() { fl-run -s disk/state --rounds 2 --sites a --model big.safetensors --out disk/out -- \
			sh -c 'cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1'; }
		head -c 1400K /dev/zero >disk/ballast
		run 2>said || echo $? >status
		rm disk/ballast
		run
		cmp big.safetensors disk/out/last.safetensors
	END
	on_small_disk 2m ". ./commands"
	matches "$(<status) $(<said)" "7[45] fl-run: *"
}

@test "options that do not go together are refused" {
	refuses 64 "give a trainer after --, or --server" "${RUN[@]}" --rounds 1
	refuses 64 "--rounds is needed" "${RUN[@]}" -- ./train
	refuses 64 "--model is needed" fl-run --rounds 1 --out out -- ./train
	refuses 64 "--out is needed" fl-run --rounds 1 --model zero.txt -- ./train
	refuses 64 "only evaluate takes several" train --model zero.txt
	refuses 64 "the sites choose their trainers" train --server ./fl.sock
	refuses 64 "--private needs --server" train --private
	refuses 64 "--results-to needs --server" train --results-to a
	refuses 64 '"ring" is not one of fedavg, cyclic' train --workflow ring
	refuses 64 "--order*sideways" train --workflow cyclic --order sideways
	refuses 64 "--order random needs --workflow cyclic, not fedavg" train --order random
	refuses 64 "--workflow cyclic needs --op mean, not median" train --workflow cyclic --op median
	refuses 64 "--best*, not cyclic" train --workflow cyclic --best max
	refuses 64 "--optimizer*, not swarm" train --workflow swarm --optimizer adam
	refuses 64 "needs 4 reports, but has at most 3 sites" train --quorum 4
	refuses 64 "needs 7 reports, but has at most 3 sites" train --op bulyan --hostile 1
	refuses 64 "--sites: a is named twice" train --sites a,b,a
	refuses 64 "--run: a name is" train --run ../up
	[[ ! -e fl.state && ! -e out ]]
}

@test "a run that version 1 left in mid-round goes on, and a newer one is refused" {
	cp "$DATA/formats/run-1/fl.state" .
	mkdir -p out/.models
	cp -r "$DATA/formats/run-1/models" out/.models/fedavg
	trainer <<<'report=metric=1'
	train --rounds 2 --best max
	same "$(called) $(<out/last.txt) $(<out/best.txt)" "b 74 0"
	sed -i '1s/version=1/version=3/' fl.state
	refuses 65 "fl.state*version 3*newer" train --rounds 3 --best max
}

@test "a run that is wound up in mid-round can still be taken further" {
	trainer <<<'[ "$FL_ID$FL_ROUND" != b2 ] || [ -e mended ] || exit 1'
	run -75 train --rounds 2
	train --rounds 1
	touch mended
	train --rounds 2
	same "$(called) $(<out/last.txt)" "abc/abcb 74"
}
