# The limits of fl-allreduce(1) that take seconds to reach.
load ../common/helpers
load ../common/allreduce

@test "100,000 inputs reduce with 256 descriptors" {
	many_inputs 100000
	ulimit -n 256
	same "$(capped fl-allreduce --from list)" '50000.5 -50000.5'
	same "$(capped fl-allreduce --op median --from list)" '50000.5 -50000.5'
}

@test "Krum and Bulyan choose among 10,000 inputs in 1 GB" {
	many_inputs 10000
	echo 1e9 0 | tee {1..100}.txt {9901..10000}.txt >/dev/null
	run -0 within_memory 954 fl-allreduce --op krum --hostile 200 --from list
	matches "$output" '500[01] -500[01]'
	run -0 within_memory 954 fl-allreduce --op bulyan --hostile 200 --from list
	awk '{ exit !($1 > 4800 && $1 < 5200 && $2 > -5200 && $2 < -4800) }' <<<"$output"
}

@test "a thread holds 4 KiB for each of 10,000 inputs" {
	local inputs
	make-model m w{1..20}:F32:4K
	mapfile -t inputs < <(until_cut yes m | head -10000)
	within_memory 100 fl-allreduce -j2 "${inputs[@]}" -o out
	cmp m out
}
