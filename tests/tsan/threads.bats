#!/usr/bin/env bats
# The commands' threads at work, for `make tsan`. A race makes the command fail.
load ../common/helpers

setup() {
	enter_scratch
	export TSAN_OPTIONS=halt_on_error=1
}

models() {
	local i
	for i in {0..6}; do make-model --seed "$i" "$i.safetensors" w:F32:300K b:F16:100K n:I64:9; done
	fl-model convert 1.safetensors 1.npz
	fl-model convert 2.safetensors 2.pt
	fl-model convert 3.safetensors 3/
	INPUTS=(1.npz 2.pt 3 {4..6}.safetensors 0.safetensors)
}

# same_with_threads OUTPUT OPTION...
same_with_threads() {
	fl-allreduce -j 1 "${INPUTS[@]}" -o "one-$1" "${@:2}"
	fl-allreduce -j 4 "${INPUTS[@]}" -o "four-$1" "${@:2}"
	diff -r "one-$1" "four-$1"
}

@test "threads share the rules, the optimiser and each kind of output" {
	models
	same_with_threads mean.npz
	same_with_threads median.pt --op median
	same_with_threads krum/ --op krum --hostile 1
	same_with_threads bulyan.safetensors --op bulyan --hostile 1
	same_with_threads adam.safetensors --base 0.safetensors --clip 1 --noise 0.1 --noise-seed 1 \
		--optimizer adam --moments-out moments
	same_with_threads private.safetensors --base 0.safetensors --clip 1 --epsilon 1 --delta 1e-5 --ledger ledger
}

@test "threads share scarce descriptors, and a failure" {
	models
	make-model nan.safetensors w:F32:300K=nan b:F16:100K n:I64:9
	INPUTS+=(nan.safetensors "${INPUTS[@]}" "${INPUTS[@]}")
	ulimit -n 32
	same_with_threads mean.safetensors --skip-bad
}

@test "a large table is applied while it is read, and a bad row stops both" {
	seq -f 'id=%g samples=5' 60000 >table
	fl-register table
	sed 's/=5$/=6/' table | fl-register
	same "$(fl-register --count --where samples=6)" 60000
	echo id=last samples=many >>table
	refuses 65 "table:60001: " fl-register table
}

@test "each policy scores a large population in two halves" {
	seq -f 'id=%g samples=5 duration=9' 60000 | fl-register
	fl-select -k 50 | sed 's/.*/id=& loss=1/' | fl-feedback --close >/dev/null
	for policy in random weighted oort power-of-choice round-robin; do
		same "$(fl-select -k 100 --dry-run --set policy=$policy | sort -u | wc -l)" 100
	done
}
