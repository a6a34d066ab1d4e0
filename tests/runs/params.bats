#!/usr/bin/env bats
# fl-run --param: what reaches trainers, and what is recorded.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

@test "parameters reach trainers, the last value of a key wins, and inherited ones are cleared" {
	trainer <<<'env | grep ^FL_PARAM_ | sort >seen'
	FL_PARAM_old=1 train --param lr=1 --param path=/a/b-c_d,e:f+G.9 --param lr=0.1
	same "$(xargs <seen)" "FL_PARAM_lr=0.1 FL_PARAM_path=/a/b-c_d,e:f+G.9"
}

@test "they are recorded with each round, and may change when a run goes on" {
	trainer <<<'value="$value + ${FL_PARAM_lr-0}"'
	train --sites a --param lr=0.5
	train --sites a --rounds 2 --param lr=0.25 --param mu=3
	train --sites a --rounds 3
	same "$(<out/last.txt)" 3.75
	same "$(fl-status --rounds --fields round,param_lr,param_mu --format csv | xargs)" \
		"round,param_lr,param_mu 1,0.5, 2,0.25,3 3,,"
}

@test "a round that is open when they change has all its updates made with the new ones" {
	trainer <<<'[ "$FL_ID$FL_PARAM_lr" != b100 ] || exit 1; value=$FL_PARAM_lr'
	run -75 train --sites a,b --param lr=100
	run -75 train --sites a,b --param lr=100
	run -0 train --sites a,b --param lr=2
	same "$output" "fl-run: round 1: the parameters have changed, so 1 of its tasks will be done again"
	same "$(called) $(<out/last.txt)" "abbab 7.5"
}

@test "an evaluation is repeated only with other parameters" {
	trainer <<<'report=metric=$FL_PARAM_cut'
	for cut in 1 1 2; do "${RUN[@]}" --workflow evaluate --sites a --param "cut=$cut" -- ./train; done
	same "$(wc -l <calls) $(tail -n 1 out/evaluation.tsv | cut -f 6)" "2 2"
}

@test "a parameter that a shell could act on is refused before anything is made" {
	refuses 64 '--param: "lr" is not KEY=VALUE' train --param lr
	refuses 64 '--param: the key "LR" is not*a-z, 0-9 and _' train --param LR=1
	refuses 64 '--param: the key "" is not' train --param =1
	for value in '' 'a b' '$(id)' 'a;b' '"a"' $'a\nb' 'é' '*' a=b; do
		refuses 64 '--param: x: the value * is not' train --param "x=$value"
	done
	[[ ! -e fl.state && ! -e out ]]
}

@test "a run takes 64 parameters in 4,096 bytes, and no more" {
	local many
	mapfile -t many < <(seq -f --param=k%g=1 64)
	refuses 64 "--param: *64*" train "${many[@]}" --param more=1
	refuses 64 "--param: the parameters take over 4096 bytes" train --param "k=$(printf %04095d 0)"
	train "${many[@]}"
	train --rounds 2 --param "k=$(printf %04094d 0)"
	same "$(<out/last.txt)" 74
}
