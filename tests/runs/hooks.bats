#!/usr/bin/env bats
# The hooks of fl-run: --before, --select, --reduce and --after.
# shellcheck disable=SC2016 # The hooks and trainers expand their own variables.
load ../common/helpers
load ../common/runs

MEAN='fl-allreduce --from - -o "$FL_OUTPUT"'

rounds() { fl-status --rounds --format tsv --fields "$1" | tail -n +2 | xargs; }

@test "each hook runs in its turn, with the run's variables and the state unlocked" {
	local say='fl-register id=visitor online=no; echo "$FL_RUN $FL_ROUND/$FL_ROUNDS $(cat "$FL_MODEL")" >>log'
	FL_ID=stale train --rounds 2 --run r --before "$say; echo before\$FL_ID >>log" \
		--select "$say; echo select >>log; echo a" --reduce "$say; echo reduce >>log; $MEAN" --after "$say"
	same "$(xargs <log)" "$(printf 'r 1/2 0 %s ' before select reduce)r 1/2 1 $(
		printf 'r 2/2 1 %s ' before select reduce)r 2/2 2"
}

@test "--before reads the last round's record, and its parameters join the run's for one round" {
	trainer <<<'echo "$FL_PARAM_lr $FL_PARAM_kept" >>params; report="samples=2 auc=0.$FL_ROUND"'
	train --rounds 3 --sites a --param lr=9 --param kept=x --after 'echo score=$FL_ROUND' \
		--before 'cat >seen$FL_ROUND; [ $FL_ROUND = 2 ] || echo "{\"lr\": $FL_ROUND}"'
	same "$(xargs <params), $(rounds param_lr), $(<seen1)" '1 x 9 x 3 x, 1 9 3, '
	same "$(<seen3)" "$(fl-status --rounds --run fedavg | sed -n 2p)"
	matches "$(<seen3)" 'round=2 * param_lr=9 global_score=2 *auc=0.2*'
}

@test "fl_rate and fl_clip set the server's own, for that round" {
	train --rounds 3 --sites b --optimizer avgm --before '[ $FL_ROUND = 3 ] || echo fl_rate=0.$FL_ROUND'
	same "$(<out/last.txt)" 13
	train --rounds 2 --sites b --run clipped --workflow cyclic --before 'echo fl_clip=$FL_ROUND'
	same "$(<out/last.txt)" 3
}

@test "a round keeps its parameters when it is tried again, unless the command changes" {
	trainer <<<'[ "$FL_ID" = a ] || [ "$FL_PARAM_lr" != bad ] || exit 1'
	set -- --sites a,b --before 'echo >>asked; echo lr=bad'
	run -75 train "$@"
	run -75 train "$@"
	same "$(wc -l <asked) $(called)" '1 abb'
	run -0 train --sites a,b --before 'echo lr=good'
	matches "$output" '*the parameters have changed*'
	same "$(called) $(rounds param_lr)" 'abbab good'
}

@test "--select reads the eligible as fl-register lists them, and names the cohort in any form" {
	printf 'id=%s\n' 'a site=x' 'b site=y' 'c site=x' 'd online=no' | fl-register
	fl-register --list | sed -n 1,3p >wanted
	"${RUN[@]}" --rounds 2 --select 'cat >seen$FL_ROUND; if [ $FL_ROUND = 1 ]; then grep site=x seen1; else echo b; fi' -- ./train
	cmp wanted seen1
	same "$(called) $(rounds policy,eligible,cohort)" 'ac/b given 3 2 given 3 1'
	grep -q '^id=a .*chosen=1' seen2
}

@test "a client that stops being eligible while --select runs is not chosen" {
	fl-register id=a
	fl-register id=b
	refuses 75 '--select: b is not eligible now' "${RUN[@]}" --rounds 1 --select 'fl-register id=b online=no; echo b' -- ./train
	[[ ! -e calls ]]
}

@test "--reduce with fl-allreduce gives the default's bytes, for files and folders" {
	local model
	cat >train <<-'END'
		#!/bin/sh
		[ ! -d "$FL_OUTPUT" ] || FL_OUTPUT=$FL_OUTPUT/model.safetensors
		make-model --seed "$FL_ROUND$(printf %s "$FL_ID" | od -An -tu1 | tr -d ' \n')" "$FL_OUTPUT" w:F32:999
		if [ "$FL_ID" = c ]; then echo loss=1; else echo "samples=${#FL_ID}7 of=9"; fi
	END
	for model in m.npz m/; do
		make-model "$model" w:F32:999
		for run in default hook; do
			set -- --sites a,bb,c --rounds 2 --model "$model" --out "$run" --no-sync -s "$run${model%/}.state"
			[[ $run == default ]] || set -- "$@" --reduce "cd /; tee '$PWD/seen' | $MEAN"
			fl-run "$@" -- ./train
		done
		diff -r {default,hook}/"last${model#m}"
	done
	matches "$(sed -n 2p seen)" 'round=2 id=bb status=ok samples=27 * weight=27 model=/*/ xxh3=* of=3'
}

@test "a result of --reduce is kept while --after fails, and a damaged update is trained again" {
	set -- --reduce "echo >>asked; [ ! -e broken ] && $MEAN" --after 'test -e mended'
	touch broken
	refuses 75 'round 1: --reduce: it exited with status 1' train "$@"
	rm broken
	echo 5 >"$(grep -l '^100$' out/.models/fedavg/*)"
	run -75 train "$@"
	touch mended
	train "$@"
	same "$(wc -l <asked) $(called) $(<out/last.txt)" '2 abcc 37'
}

@test "--after's keys join the round's, and stop=yes completes the run until --rounds is raised" {
	set -- --sites a --after 'grep -q "^round=$FL_ROUND .* ok=1 " && v=$(cat "$FL_MODEL") &&
		echo "v=$v note=\"a b\" stop=$([ $v = 2 ] && echo yes || echo no)"'
	train --rounds 5 "$@"
	train --rounds 5 "$@"
	same "$(rounds global_v,global_note,global_stop) $(<out/last.txt)" '1 a b no 2 a b yes 2'
	train --rounds 6 "$@"
	same "$(<out/last.txt)" 6
}

@test "the keys of --after outlast compacting, erasing and going back" {
	train --rounds 3 --save-every 1 --after 'echo v=$FL_ROUND'
	fl-state upto 2 -o back.state
	same "$(FL_STATE=back.state rounds global_v)" '1 2'
	fl-state erase b
	fl-state compact --keep-rounds 1
	same "$(rounds ok,global_v)" '2 1 2 2 2 3'
}

@test "a hook that fails stops the run with its last words, and the repeat asks again" {
	local hook
	local -A answers=([before]='echo lr=1' [select]='echo a' [reduce]=$MEAN [after]=:)
	for hook in "${!answers[@]}"; do
		set -- --run "$hook" --out "$hook.out" "--$hook" "[ -e $hook ] || { echo first >&2; echo no GPU >&2; exit 3; }; ${answers[$hook]}"
		run -75 train "$@"
		same "$output" "fl-run: --$hook: first"$'\n'"fl-run: round 1: --$hook: it exited with status 3: no GPU"
		touch "$hook"
		train "$@"
	done
	same "$(grep -c train calls)" 10
	refuses 75 'round 1: --before: it ran past the time limit of 0.01s' train --time-limit 0.01 --before 'sleep 60'
}

@test "a signal ends a hook, and the run" {
	spawn "${RUN[@]}" --rounds 1 --sites a --before 'echo $$ >pid.new; mv pid.new pid; exec sleep 600' -- ./train 2>err
	local pid=$!
	eventually test -e pid
	kill "$pid"
	exits 75 wait "$pid"
	all_gone pid
	matches "$(<err)" '*stopped by a signal*'
}

@test "rubbish, an unknown id or a wrong model is refused by name" {
	bad() { refuses 65 "$2" train --run "r$((++count))" "--${1%% *}" "${1#* }" "${@:3}"; }
	local count=0
	bad 'before echo Loading...' 'round 1: --before: stdout:1: *Loading'
	bad 'before echo a=1; echo b=2' '--before: stdout:2: a second record'
	bad 'before echo "lr=\"a b\""' '--before: lr: the value "a b"'
	bad 'before printf "a=\\377"' '--before: stdout:1: the text is not UTF-8'
	bad 'before echo fl_lr=1' '--before: fl_lr: only fl_rate and fl_clip'
	bad 'before echo fl_rate=1' '--before: fl_rate: --rate needs --optimizer'
	bad 'before echo fl_clip=-1' '--before: fl_clip: --clip: "-1" is not a number above 0'
	bad 'before echo fl_clip=1' '--before: fl_clip does not go with --reduce' --reduce "$MEAN"
	bad 'select echo z' 'round 1: --select: z is not among the clients that it was given'
	bad 'select echo a; echo a' '--select: a is named twice'
	bad 'select echo x=1' '--select: stdout:1: *no id'
	bad 'reduce true' 'round 1: --reduce: it wrote no model to FL_OUTPUT'
	bad 'reduce echo 1 2 >"$FL_OUTPUT"' '--reduce: FL_OUTPUT: tensor - has shape ?2], but ?1] in FL_MODEL'
	bad 'reduce echo nan >"$FL_OUTPUT"' '--reduce: FL_OUTPUT: element 0 is NaN'
	bad 'after echo stop=soon' '--after: stop: "soon" is not yes or no'
	bad 'after seq -f k%g=1 -s " " 65' '--after: stdout:1: more than 64 keys'
	bad 'after chmod u+w "$FL_MODEL"; echo 7 >"$FL_MODEL"' '--after: FL_MODEL changed'
	refuses 75 '--select: it chose 0 clients, but the round needs 1' train --run none --select true
	refuses 75 '--select: it chose 1 clients, but the round needs 2' train --run few --quorum 2 --select 'echo a'
}

@test "options that a hook would override are refused, and a run keeps to its kind of rule" {
	refuses 64 '--clip does not go with --reduce' train --reduce "$MEAN" --clip 1
	refuses 64 '-k does not go with --select' train --select cat -k 2
	refuses 64 '--reduce needs --workflow fedavg, not swarm' train --workflow swarm --reduce "$MEAN"
	train --reduce "$MEAN"
	refuses 65 'began with the rule "op=mean reduce=hook"' train --rounds 2
}

# Each hook notes in ./twice if the state has its answer for this round already.
@test "killed at one write after another, a run with all hooks ends the same and asks nothing twice" {
	[[ -z ${FL_SANITIZED-} ]] || export ASAN_OPTIONS=detect_leaks=0 # The leak checker fails under strace.
	strace -qq -o /dev/null true || skip "needs ptrace"
	cat >once <<-'END'
		#!/bin/sh
		if awk -v p="$1" '$0 ~ p { seen = 1 } /^@=commit/ && seen { found = 1 } END { exit !found }' "$FL_STATE"; then
			echo "$1" >>twice
		fi
	END
	chmod +x once
	trainer <<<'value=$(awk "BEGIN { print $value * $FL_PARAM_k }")'
	set -- --rounds 5 --sites a,b,c --best min --metric global_v --patience 2 \
		--before './once "before fedavg.* round=$FL_ROUND "; echo k=$FL_ROUND' \
		--select './once "key=fedavg/$FL_ROUND "; sed "${FL_ROUND}d"' \
		--reduce "./once \"reduce fedavg.* round=\$FL_ROUND \"; $MEAN --op median" \
		--after './once "round=$FL_ROUND global_"; echo "v=$(cat "$FL_MODEL")"'
	FL_STATE=calm.state fl-run --model zero.txt --out calm "$@" -- ./train
	FL_STATE=fl.state kill_at_every_step "$@"
	cmp {calm,out}/last.txt
	cmp {calm,out}/best.txt
	same "$(rounds round,param_k,cohort,global_v)" '1 1 2 55 2 2 2 160.5 3 3 2 487'
	[[ ! -e twice ]]
	FL_STATE=fl.state ./once 'before fedavg.* round=3 '
	[[ -e twice ]]
}
