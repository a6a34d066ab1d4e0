# The limits of fl-allreduce(1), at each and just past it. The largest are in tests/slow/.
load ../common/helpers
load ../common/allreduce
load ../common/lora

@test "10,000 inputs reduce with 256 descriptors, and Krum and Bulyan take no more" {
	many_inputs 10001
	refuses 64 'krum: it takes at most 10000 inputs, and has 10001' capped fl-allreduce --op krum --from list
	sed -i '$d' list
	ulimit -n 256
	same "$(fl-allreduce --from list)" '5000.5 -5000.5'
	same "$(fl-allreduce --op trimmed --trim 0.4999 --from list)" '5000.5 -5000.5'
}

@test "more than 100,000 inputs are refused before any is opened" {
	local names
	seq -f model=%g 100001 >list
	refuses 65 'list:100001: more than 100000 inputs' capped fl-allreduce --from list
	refuses 64 '--keep: "100001" is not a whole number from 1 to 100000' \
		capped fl-allreduce --op krum --keep 100001 absent
	mapfile -t names < <(until_cut yes x | head -100001)
	run -64 capped fl-allreduce "${names[@]}"
	same "$output" 'fl-allreduce: more than 100000 inputs'
}

@test "--only and --plain take up to 100 patterns" {
	make-model base.npz w{1..101}:F32:1=1
	make-model a.npz w{1..101}:F32:1=2
	set -- --base base.npz --optimizer avgm --rate 5 a.npz
	fl-allreduce "$@" --only=w{1..100} -o out.npz
	same "$(values out.npz w100) $(values out.npz w101)" '6 1'
	fl-allreduce "$@" --plain=w{1..100} -o out.npz
	same "$(values out.npz w100) $(values out.npz w101)" '2 6'
	refuses 64 '--only: more than 100 patterns' capped fl-allreduce "$@" --only=w{1..101}
	refuses 64 '--plain: more than 100 patterns' capped fl-allreduce "$@" --plain=w{1..101}
}

@test "an adapter has a rank of up to 4,096" {
	adapter a 4096 '"lora_alpha": 1' 1,2,3 1
	capped fl-allreduce --no-sync --op lora --lora-rank 4096 a -o out/
	same "$(change out 1)" "$(change a 1)"
	adapter b 4097 '"lora_alpha": 1' 1,2,3 1
	refuses 65 'b: tensor * has rank 4097 * from 1 to 4096' capped fl-allreduce --op lora b -o out/
	refuses 64 '--lora-rank: "4097" is not * to 4096' fl-allreduce --op lora --lora-rank 4097 a
}

@test "up to 256 threads work" {
	make-model a.safetensors w{1..2048}:F32:3
	fl-allreduce -j256 a.safetensors a.safetensors | cmp - a.safetensors
	refuses 64 '257*256' capped fl-allreduce -j257 a.safetensors
}
