#!/usr/bin/env bats
# examples/make: rounds as targets, under the real make.
load ../common/helpers

MAKE=(make -f "$ROOT/examples/make/Makefile" ROUNDS=3)

# enter NAME: a folder in which the trainer is built already.
enter() {
	mkdir -p "$BATS_TEST_TMPDIR/$1"
	cd "$BATS_TEST_TMPDIR/$1" || return
	cp "$FL_BUILD/examples/digits/train" train
}

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	cp "$FL_BUILD/examples/digits/train" train
	"${MAKE[@]}" -j1 >/dev/null
}

setup() {
	enter_scratch
	enter work
}

has_the_models_of_j1() { diff -r "$BATS_FILE_TMPDIR/models" models; }

# wrap_trainer SCRIPT: run that before each training.
wrap_trainer() {
	mv train real-train
	printf '#!/bin/sh\n[ $# -gt 0 ] || { %s; }\nexec ./real-train "$@"\n' "$1" >train
	chmod +x train
}

@test "-j8 trains clients side by side, and gives the bytes of -j1" {
	# No trainer goes on before four have started.
	# shellcheck disable=SC2016
	wrap_trainer 'echo >>started; until [ $(wc -l <started) -ge 4 ]; do sleep 0.01; done'
	timeout 60 "${MAKE[@]}" -j8
	has_the_models_of_j1
	matches "$(./train --evaluate models/3.safetensors test)" "* metric=0.[6-9]*"
}

@test "a finished make has nothing to do" {
	cd "$BATS_FILE_TMPDIR"
	"${MAKE[@]}" --question
	same "$(LC_ALL=C "${MAKE[@]}")" "make: Nothing to be done for 'all'."
}

@test "a make that is interrupted or killed resumes, with the same bytes" {
	# shellcheck disable=SC2016
	wrap_trainer 'echo >>started; [ $(wc -l <started) -lt ${STOP_AT:-99} ] ||
		{ echo half >$FL_OUTPUT; printf id=; kill -$SIGNAL 0; }'
	run ! env STOP_AT=4 SIGNAL=TERM setsid -w "${MAKE[@]}" -j1
	run ! env STOP_AT=17 SIGNAL=KILL setsid -w "${MAKE[@]}" -j1
	same "$(ls models)" $'0.safetensors\n1.safetensors'
	"${MAKE[@]}" -j8
	has_the_models_of_j1
	same "$(wc -l <started)" 32 # Only the two that were cut short were trained again.
}

@test "make -n chooses no cohort" {
	"${MAKE[@]}" clients.csv
	run -0 "${MAKE[@]}" -n
	matches "$output" "*fl-select -k 10 --round 3 *"
	same "$(fl-status --rounds)" ""
}
