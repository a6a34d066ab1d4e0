#!/usr/bin/env bats
# The runs in tests/data/formats/backup-1 must go on in every later release. Each of them stopped
# inside round 3, and fl-state then backed them up.
# shellcheck disable=SC2016 # The hooks and the trainer expand their own variables.
load ../common/helpers

setup() {
	enter_scratch
	cp -r "$DATA/formats/backup-1/." .
}

# go_on RUN OPTION...: the trainer notes its parameter and kept state, and moves halfway to its own model.
go_on() {
	fl-run --no-sync --run "$1" --out "$1" --sites a,b,c --rounds 4 --model first.safetensors "${@:2}" -- sh -ec '
		echo "$FL_ROUND $FL_ID $FL_PARAM_step $(cat "$FL_KEPT/round")" >>calls
		echo "$FL_ROUND" >"$FL_KEEP/round"
		fl-allreduce --no-sync "$FL_MODEL" "$FL_ID.safetensors" -o "$FL_OUTPUT"
		echo samples=1'
}

@test "a run with compressed updates, an optimiser, a parameter and kept states goes on" {
	go_on packed --compress 2 --optimizer adam --param step=7
	same "$(xargs <calls)" "3 c 7 2 4 a 7 3 4 b 7 3 4 c 7 3"
	cmp packed/last.safetensors expected/packed.safetensors
}

@test "a run with hooks goes on without asking them again, and keeps its best model" {
	go_on steered --before ./before --reduce ./reduce --after ./after --best max --metric global_score --patience 5
	same "$(xargs <calls)" "after 3 before 4 4 a 4 3 4 b 4 3 4 c 4 3 reduce 4 after 4"
	cmp steered/last.safetensors expected/steered.safetensors
	cmp steered/best.safetensors expected/best.safetensors
}

@test "a run under a budget goes on, and is charged once for each round" {
	chmod 600 ledger.key
	go_on budgeted --ledger ledger --epsilon 8 --delta 1e-5 --clip 1 --noise 2
	same "$(fl-budget --charges ledger --fields round | xargs)" "round=1 round=2 round=3 round=4"
	same "$(fl-budget ledger --fields epsilon)" "$(fl-budget --rounds 4 --noise 2 --delta 1e-5 --fields epsilon)"
}
