#!/usr/bin/env bats
# For `make cross`: clang's build, and an aarch64 one under qemu, give the bytes that gcc's gives.
load ../common/helpers

export QEMU_LD_PREFIX=$FL_BUILD/arm64-root

setup_file() {
	local command
	mkdir "$BATS_FILE_TMPDIR/aarch64"
	for command in "$FL_BUILD"/aarch64/bin/*; do
		printf '#!/bin/sh\nexec qemu-aarch64 "%s" "$@"\n' "$command" |
			install /dev/stdin "$BATS_FILE_TMPDIR/aarch64/${command##*/}"
	done
}

# with BUILD COMMAND...: run it with that build's commands.
with() {
	case $1 in
	gcc) "${@:2}" ;;
	clang) PATH=$FL_BUILD/clang/bin:$PATH "${@:2}" ;;
	aarch64) PATH=$BATS_FILE_TMPDIR/aarch64:$PATH "${@:2}" ;;
	esac
}

# all_agree COUNT FUNCTION: run FUNCTION with each build, in a folder of its own. The folders must be
# equal, and hold at least COUNT files.
all_agree() {
	local build
	for build in gcc clang aarch64; do
		mkdir "$build"
		cd "$build" || return
		with "$build" "$2"
		cd ..
	done
	(($(find gcc -type f -size +0 | wc -l) >= $1))
	diff -r gcc clang
	diff -r gcc aarch64
}

# models TENSOR...: seven random models.
models() {
	local i
	for i in {0..6}; do make-model --seed "$i" "$i.safetensors" "$@"; done
}

reduce() { fl-allreduce --no-sync ../{0..6}.safetensors "${@:2}" -o "$1"; }

@test "the builds are what they claim to be" {
	matches "$(readelf -h "$FL_BUILD/aarch64/bin/fl-select")" "*AArch64*"
	matches "$(readelf -p .comment "$FL_BUILD/clang/bin/fl-select")" "*clang version*"
	same "$(with aarch64 command -v fl-select)" "$BATS_FILE_TMPDIR/aarch64/fl-select"
}

@test "the unit tests of numbers, models, kernels, draws and the state pass on aarch64" {
	cd "$ROOT"
	for program in "$FL_BUILD"/aarch64/tests/unit/*; do qemu-aarch64 "$program"; done
}

every_rule() {
	local op
	reduce mean.safetensors --weights 1,0.3,7,1e-3,120,33,5
	for op in min max median trimmed; do reduce "$op.safetensors" --op "$op"; done
	reduce krum.safetensors --op krum --hostile 1 --keep 3 --explain >krum.scores
	reduce bulyan.safetensors --op bulyan --hostile 1 --explain >bulyan.scores
	reduce sum.safetensors --op sum --only '[a-g]'
}

lora() {
	reduce full.safetensors --op lora --lora-rank 40 --weights 1,0.3,7,1e-3,120,33,5
	reduce fit.safetensors --op lora
}

@test "--op lora gives the same factors" {
	models a.lora_A:F64:5x97 a.lora_B:F64:61x5 b.lora_A:BF16:8x9x3x3 b.lora_B:BF16:16x8x1x1
	all_agree 2 lora
}

@test "every rule gives the same model, in every type" {
	models a:F64:70001 b:F32:70001 c:F16:9001 d:BF16:9001 e:F8_E4M3:999 f:F8_E5M2:999 g:I64:99 \
		h:I32:99 i:I8:99 j:U8:99
	all_agree 10 every_rule
}

every_optimiser() {
	local name
	for name in avgm nesterov adam yogi adagrad; do
		reduce "$name-1.safetensors" --base ../0.safetensors --optimizer "$name" --moments-out "$name-1"
		reduce "$name-2.safetensors" --base "$name-1.safetensors" --optimizer "$name" \
			--moments "$name-1" --moments-out "$name-2"
	done
	reduce noisy.safetensors --base ../0.safetensors --clip 3 --noise 0.7 --noise-seed 5 --explain >norms
}

@test "clipping, seeded noise and the optimisers give the same models and moments" {
	models a:F64:70001 b:F32:70001 c:BF16:9001 n:I64:3
	all_agree 18 every_optimiser
}

every_release() {
	cp "$DATA/formats/ledger-1" ledger
	cp "$DATA/formats/ledger-1.key" ledger.key
	reduce private.safetensors --base ../0.safetensors --clip 3 --noise 50 --epsilon 3 --delta 1e-5 --ledger ledger
	rm ledger*
	fl-allreduce "$DATA"/formats/boxes-1/?.box -o boxes.txt
}

@test "exact noise and the sum of boxes give the same models" {
	models a:F64:70001 b:F32:70001 c:BF16:9001 n:I64:3
	all_agree 2 every_release
}

every_edge() {
	local op
	for op in sum min max; do fl-allreduce --op "$op" ../{a,b}.safetensors -o "$op.safetensors"; done
	fl-allreduce ../tiny-{a,b}.safetensors --weights 1,3 -o tiny.safetensors
}

@test "infinities, NaN, signed zeros and subnormal numbers come out the same" {
	edges() { make-model "$1" {a:F64,b:F32,c:F16,d:BF16}":103=$2"; }
	edges a.safetensors inf,nan,0,-0,1,-inf,nan
	edges b.safetensors -inf,1,-0,0,nan,-inf,nan
	edges tiny-a.safetensors 5e-324,1e-45,6e-8,1e-40,-0
	edges tiny-b.safetensors 1e-310,-1e-44,1e-7,-0,-0
	all_agree 4 every_edge
}

every_format() {
	local form
	for form in pt npz; do fl-model convert "$DATA/models/f32.safetensors" "out.$form"; done
	for form in npy txt; do fl-model convert "$DATA/models/w_f64.npy" "out.$form"; done
	for form in legacy.pt noncontiguous.pt savez_compressed.npz w_bigendian.npy w.csv sharded; do
		fl-model convert "$DATA/models/$form" "$form.safetensors"
	done
}

@test "every format is read and written the same" {
	all_agree 10 every_format
}

every_policy() {
	local policy round
	for policy in random oort weighted round-robin power-of-choice; do
		export FL_STATE=$policy.state
		fl-register --no-sync ../clients
		fl-select --set "policy=$policy" --set seed=7 --set model_size=4M
		for round in {1..6}; do
			fl-select --no-sync -k 40 --overcommit 1.3 --time "${round}00" | tee -a "$policy.cohorts" |
				awk '{ print "id=" $1, "loss=" substr($1, 2) % 97 / 31, "samples=" 20 + NR }' |
				fl-feedback --no-sync --close --fastest 40 --time "${round}50" >>"$policy.reports"
		done
		fl-select -k 40 --explain --time 700 >"$policy.scores"
		fl-status --rounds >"$policy.rounds"
	done
	fl-select --deviation 3 --dry-run --time 700 >deviation
}

@test "every policy draws the same cohorts, and leaves the same state" {
	seq 9000 | awk '{ print "id=c" $1, "samples=" 5 + $1 * 37 % 400, "compute=" 3 + $1 * 13 % 90 / 7,
		"bandwidth=" 500 + $1 * 101 % 9000 }' >clients
	all_agree 26 every_policy
}

every_deal() {
	local rule
	for rule in dirichlet={0.001,0.3,1e6} classes=3; do
		fl-split "$ROOT/examples/digits/digits.csv" --no-sync --clients 9 --by label "--$rule" \
			--into "$rule/{id}" --holdout 0.2 --holdout-into "$rule/test" >"$rule.clients"
	done
}

@test "every deal gives the same files" {
	all_agree 44 every_deal
}

every_budget() {
	fl-budget --rounds 50 --delta 1e-5 --epsilon 8 >unsampled
	fl-budget --rounds 100 --delta 1e-5 --sample-rate 0.1 --epsilon 3 >calibrated
	fl-budget --rounds 1e5 --delta 1e-30 --sample-rate 0.3 --noise 0.01 >large
	fl-budget --rounds 1e9 --delta 1e-9 --sample-rate 0.01 --noise 1 >long
}

@test "every plan has the same epsilon and noise" {
	all_agree 4 every_budget
}

@test "ranks and servers of different builds make one group" {
	models w:F32:300K h:BF16:9001
	fl-allreduce {0..2}.safetensors -o files.safetensors
	for server in gcc aarch64; do
		with "$server" fl_start_server --quiet
		rank=0 ranks=()
		for build in gcc clang aarch64; do
			with "$build" spawn fl-allreduce --live --rank $rank --size 3 $rank.safetensors -o "$server-$build.safetensors"
			rank=$((rank + 1)) ranks+=($!)
		done
		for pid in "${ranks[@]}"; do wait "$pid"; done
		for result in "$server"-*; do cmp files.safetensors "$result"; done
		kill "$FL_SERVER_PID"
		wait "$FL_SERVER_PID"
	done
}
