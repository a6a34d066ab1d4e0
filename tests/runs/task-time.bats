#!/usr/bin/env bats
# --task-time: trainers that do the share of their work that fits.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

KEEPS_TIME='echo "$FL_ID $FL_SECONDS $FL_STEPS" >>given; report="work=$(awk "BEGIN { print $FL_STEPS / 10 }")"'

simulate() { "${RUN[@]}" --simulate --set local_steps=10 "$@" -- ./train; }
durations() { fl-status --reports --fields duration --format tsv | tail -n +2 | xargs; }

@test "a simulation gives the steps that fit after the transfer, and charges the work that was done" {
	printf '%s\n' 'id=a duration=2' 'id=b duration=8' 'id=c compute=100 bandwidth=16' | fl-register
	trainer <<<"$KEEPS_TIME"
	simulate --task-time 4 --rounds 1 --set batch_size=10 --set model_size=1024
	same "$(sort given | xargs) $(durations)" "a 4 10 b 4 5 c 4 1 2 4 4"
	same "$(<out/last.txt) $(fl-status --rounds --fields task_time,closed)" "340.3333333333333 task_time=4 closed=4"
}

@test "a difference is divided by its work, by a tenth at least, and then clipped" {
	trainer <<<'report=work=$(echo "$FL_ID" | sed "s/a/0.01/; s/b/0.5/; s/c/1/")'
	train --task-time 1 --sites a,b
	train --task-time 1 --clip 15 --op median --run clipped --out clipped
	train --task-time 1 --sites a,b --workflow swarm --out swarm
	train --sites a,b --run free --out free
	same "$(cat {out,clipped,swarm,free}/last.txt | xargs)" "15 15 15 5.5"
}

@test "a trainer that ignores its time gains none, and a huge time changes no byte" {
	seq 20 | awk '{ print "id=" $1, "samples=" $1, "compute=" $1 * 7.3 }' | fl-register
	trainer <<<'value="$value / 3 + $FL_ID"; report=loss=$FL_ID'
	set -- --rounds 5 -k 4 --set policy=oort
	cp fl.state short.state
	cp fl.state huge.state
	simulate "$@"
	simulate "$@" --task-time 1d -s huge.state --out huge
	cmp out/last.txt huge/last.txt
	same "$(FL_STATE=huge.state durations)" "$(durations)"
	simulate --rounds 1 -k 4 --task-time 1ms -s short.state --out short
	same "$(fl-status -s short.state --rounds --fields closed)" "$(fl-status --rounds --fields closed | sed -n 1p)"
}

@test "auto is the tenth percentile of full work, and holds steady" {
	seq 20 | sed 's/^/id=/' | fl-register
	trainer <<<'report=$(awk -v s="${FL_SECONDS:-99}" "BEGIN { s = s < $FL_ID ? s : $FL_ID; print \"duration=\" s, \"work=\" s / $FL_ID }")'
	"${RUN[@]}" --rounds 3 --task-time auto -j 2 -- ./train
	fl-state compact --keep-rounds 1
	"${RUN[@]}" --rounds 6 --task-time auto -j 2 -- ./train
	same "$(fl-status --rounds --fields round,task_time | sed 's/round=[3-6] //' | uniq | xargs)" \
		"round=1 round=2 task_time=3 task_time=3"
}

@test "Oort sees an untried client's duration under the task time" {
	seq 100 | awk '{ print "id=" $1, "samples=100 duration=" ($1 <= 50 ? 1 : 10) }' | fl-register
	trainer <<<"$KEEPS_TIME"
	simulate --task-time 1 --rounds 4 -k 10 --set policy=oort
	(($(grep -cE '^@=chosen round=[234] id=([6-9].|5[1-9]) pool=explore' fl.state) > 5))
}

@test "work out of its range fails the task, and only under --task-time" {
	local work
	for work in 0 -1 1.5 half; do
		trainer <<<"report=work=$work"
		run -75 train --sites a --task-time 1
		matches "${lines[0]}" '*a failed to train: the report: work must be above 0 and at most 1*'
	done
	train --sites a --run free
}

@test "a resident trainer is told its seconds and steps, and need not take them out of its answer" {
	fl-register id=a duration=8
	cat >resident <<-'END'
		#!/bin/sh
		while read -r task; do
			echo "$task" >request
			echo 1 >"$(echo "$task" | sed 's/.*"output":"\([^"]*\)".*/\1/')"
			echo "${task%\}},\"work\":0.25}"
		done
	END
	"${RUN[@]}" --rounds 1 --simulate --task-time 2 --resident -- sh resident
	matches "$(<request)" '*"seconds":2,"steps":5,*'
	matches "$(fl-status --reports)" 'round=1 id=a status=ok work=0.25 duration=2 xxh3=*'
	same "$(<out/last.txt)" 4
}

@test "the digits trainer keeps to real seconds, and without the option a trainer inherits FL_STEPS" {
	"$ROOT/examples/digits/deal" 1 >/dev/null
	"$FL_BUILD/examples/digits/train" --init 0.safetensors
	DIGITS_STEPS=2000000000 fl-run --sites c1 --rounds 1 --task-time 20ms --model 0.safetensors --out digits \
		-- "$FL_BUILD/examples/digits/train"
	matches "$(fl-status --reports --fields work)" 'work=*e-0[5-9]'
	trainer <<<'echo "$FL_STEPS $FL_SECONDS" >>given'
	FL_STEPS=7 train --sites a --run own
	FL_SECONDS=7 train --sites a --run told --task-time 2
	same "$(xargs <given)" "7 2"
}

@test "--task-time refuses what cannot scale an update" {
	refuses 64 '--task-time: it must be above 0' train --task-time 0
	refuses 64 '--op lora does not go with --task-time' train --task-time 1 --op lora
	refuses 64 '--op sum without --deltas does not go with --task-time' train --task-time 1 --op sum
	refuses 64 '--reduce does not go with --task-time' train --task-time 1 --reduce cat
	refuses 64 '--task-time does not go with --secure' train --task-time 1 --secure
	refuses 64 '--task-time does not go with --ledger' train --task-time 1 --ledger l --clip 1 --epsilon 1 --delta 1e-5
}
