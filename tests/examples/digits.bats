#!/usr/bin/env bats
# examples/digits: real training through the real commands.
load ../common/helpers

DIGITS=$ROOT/examples/digits

# enter_demo NAME: enter a folder in which the demo finds the trainer that make built.
enter_demo() {
	mkdir -p "$BATS_TEST_TMPDIR/$1"
	cd "$BATS_TEST_TMPDIR/$1" || return
	ln -s "$FL_BUILD/examples/digits/train" train
}

setup() {
	enter_scratch
	enter_demo work
}

prepare() {
	"$DIGITS/deal" >clients.csv
	./train --init "$1"
}

@test "a copy of the demo builds its trainer, and reads 93% of the held-out digits or more" {
	cp -r "$DIGITS" "../a copy"
	rm train
	run -0 dash "../a copy/run"
	same "${#lines[@]}" 31
	matches "${lines[0]}" "round  1: [1-8]?.?%"
	matches "${lines[30]}" "final accuracy on held-out digits: 9[3-9].?%"
}

@test "each digit is dealt once, and the clients' classes are uneven" {
	"$DIGITS/deal" >clients.csv
	diff <(tail -n +2 "$DIGITS/digits.csv" | sort) <(sort data/*.csv)
	same "$(wc -l <data/test.csv) $(wc -l <clients.csv)" "359 21"
	# In an even split, nearly all of the 200 pairs of client and class would have a digit.
	(($(awk -F, '{ print FILENAME, $NF }' data/c*.csv | sort -u | wc -l) < 150))
	"$DIGITS/deal" --devices >devices.csv
	cut -d, -f1,2 devices.csv | diff clients.csv -
	fl-register devices.csv
	same "$(fl-register --count --where 'compute>0' --where 'bandwidth>0')" 20
}

@test "one round by hand, as the manual has it" {
	prepare 6.safetensors
	set -o pipefail

	fl-register clients.csv
	fl-select -k 10 --round 7 --set policy=oort |
		xargs -d '\n' -P4 -n1 ./train 6.safetensors |
		fl-feedback --round 7 --close |
		fl-allreduce --from - -o 7.safetensors

	matches "$(./train --evaluate 6.safetensors test)" "id=test samples=359 loss=2.3026 metric=0.0*"
	matches "$(./train --evaluate 7.safetensors test)" "id=test samples=359 loss=1.* metric=0.[3-9]*"
}

@test "the trainer does the same for fl-run's environment as for its arguments" {
	prepare start
	export FL_ID=c3 FL_ROUND=1 FL_MODEL=start FL_OUTPUT="new model"
	report=$(./train start c3)
	same "$(FL_TASK=evaluate ./train) model=c3.safetensors" "$report"
	[[ ! -e $FL_OUTPUT ]]
	same "$(FL_TASK=train ./train)" "${report% *} model=\"new model\""
	cmp c3.safetensors "new model"
	head -c -1 start >short
	run -65 ./train short c3
}

@test "when a trainer dies, the round names it and writes no model; again, it finishes" {
	"$DIGITS/run" 2 >/dev/null
	victim=$(fl-select --round 2 -k 10 | tail -1)

	enter_demo again
	"$DIGITS/run" 1 >/dev/null
	mv train healthy
	cat >train <<-END
		#!/bin/sh
		[ "\$2" != $victim ] || kill -KILL \$\$
		exec ./healthy "\$@"
	END
	chmod +x train
	run -75 --separate-stderr "$DIGITS/run" 2
	grep -E "^fl-feedback: .*\b$victim\$" <<<"$stderr"
	[[ ! -e models/2.safetensors ]]

	mv healthy train
	"$DIGITS/run" 2 >/dev/null
	cmp models/2.safetensors ../work/models/2.safetensors
}

# kill_demo MILLISECONDS: start the demo, and kill it that long after it has caught up with the
# finished rounds or, one time in four, after its start.
kill_demo() {
	local code=0 finished
	finished=$(find models -name '[1-9]*' | wc -l)
	rm -f progress
	mkfifo progress
	setsid "$DIGITS/run" 1000 >progress 3>&- &
	_fl_adopt $!
	{
		((RANDOM % 4 == 0)) || head -n $((finished ? finished : 1)) >/dev/null
		sleep "$(printf '0.%03d' "$1")"
		eventually kill -KILL -- "-$!" 2>/dev/null
	} <progress
	wait $! 2>/dev/null || code=$?
	((code == 128 + 9))
}

has_ended() { ! pgrep -g "$1" -r DRST >/dev/null; }

@test "killed at 24 random moments, the demo ends with the same bytes" {
	mkdir models
	RANDOM=1
	for _ in {1..24}; do
		kill_demo $((RANDOM % 30))
		eventually has_ended $!
	done
	rounds=$(find models -name '*.safetensors' | wc -l)
	"$DIGITS/run" "$rounds" >output
	fl-status --check
	same "$(find . -name '.*.part')" ""

	enter_demo undisturbed
	"$DIGITS/run" "$rounds" >output
	diff -r models ../work/models
	diff output ../work/output
}
