#!/usr/bin/env bats
# --op lora: the mean of what adapters change, rather than of their factors.
load ../common/helpers
load ../common/allreduce
load ../common/lora

ALPHA_1='"lora_alpha": 1'

@test "at full rank it is the weighted mean of the changes, with mixed ranks, rsLoRA and alpha_pattern" {
	adapter a 1 '"lora_alpha": 2' 1,2,3 1,0 head:F32:1=1
	adapter b 4 '"lora_alpha": 99, "use_rslora": true, "alpha_pattern": {"xq": 9, "x.q": 6, "q": 9}' \
		1,0,0,0,1,0,0,0,1,0,0,0 0,0,0,0,4,0,-4,7 head:F32:1=5
	quietly --op lora --weights 3,1 a b -o out/
	same "$(change out 0.5)" '1.5 3 4.5 3 0 -3'
	same "$(values out head) $(grep -o '"r": [0-9]*' out/adapter_config.json)" '2 "r": 4'
	quietly --op lora --weights 1,3 b a -o out/
	same "$(change out 3)" '1.5 3 4.5 3 0 -3'
	cmp {b,out}/adapter_config.json
}

@test "a lower rank keeps the largest part, in factors of equal length whose A is mostly positive" {
	adapter a 1 "$ALPHA_1" -1,0,0 8,0
	adapter b 1 "$ALPHA_1" 0,1,0 0,2
	quietly --op lora a b -o out/
	same "$(factor out A | xargs printf '%g ' | sed 's/-0 /0 /g')| $(change out 1)" '2 0 0 | -4 0 0 0 0 0'
	quietly --op lora --lora-rank 2 a b -o out/
	same "$(change out 0.5)" '-4 0 0 0 1 0'
}

@test "an adapter and its negated factors do not cancel, as they do under the mean" {
	adapter a 1 "$ALPHA_1" 1,2,3 1,2
	adapter b 1 "$ALPHA_1" -1,-2,-3 -1,-2
	quietly --op lora a b -o out/
	same "$(change out 1)" '1 2 3 2 4 6'
	quietly a b -o out/
	same "$(change out 1)" '0 0 0 0 0 0'
}

@test "with every B zero, A comes from the base, else the first input, else from noise" {
	adapter base 1 "$ALPHA_1" 7,8,9 0
	adapter a 1 "$ALPHA_1" 1,2,3 0
	adapter b 2 "$ALPHA_1" 4,5,6 0
	quietly --op lora --base base a b -o out/
	same "$(factor out A | xargs) $(factor out B | xargs)" '7 8 9 0 0'
	quietly --op lora a b -o out/
	matches "$(factor out A | xargs)" '1 2 3 *0.[0-9]* *0.[0-9]* *0.[0-9]*'
	same "$(factor out B | xargs)" '0 0 0 0'
}

@test "an embedding's B survives instead, since peft starts its A at zero" {
	make-model a.safetensors e.lora_embedding_A:F32:1x3=0 e.lora_embedding_B:F32:2x1=4,5
	quietly --op lora a.safetensors{,} -o out.safetensors
	cmp a.safetensors out.safetensors
}

@test "hundreds of inputs are folded as they come, and still give the mean" {
	adapter a 2 '"lora_alpha": 2' 1,2,3,0,1,0 1,0,0,1
	adapter b 2 '"lora_alpha": 2' 3,0,1,0,0,8 1,0,0,1
	# shellcheck disable=SC2046 # They are many words.
	quietly --op lora $(printf 'a b %.0s' {1..200}) -o out/
	same "$(change out 1)" '2 1 2 0 0.5 4'
}

@test "an input without a configuration has the base's, or all have none and one rank" {
	adapter base 1 '"lora_alpha": 4' 0,0,1 0
	adapter a 1 "$ALPHA_1" 1,2,3 1,2
	adapter b 2 "$ALPHA_1" 1 1
	cp a/adapter_model.safetensors a.safetensors
	cp b/adapter_model.safetensors b.safetensors
	quietly --op lora --base base a.safetensors -o out/
	same "$(change out 4)" '4 8 12 8 16 24'
	quietly --op lora a.safetensors{,} -o out.pt
	same "$(change out.pt 1)" '1 2 3 2 4 6'
	keeps_output 65 'b.safetensors: tensor *lora_A.weight has rank 2, but 1 in a.safetensors' --op lora {a,b}.safetensors
	keeps_output 65 'a.safetensors: it has no adapter_config.json, * but a has one' --op lora a a.safetensors
	keeps_output 65 'a.safetensors: it has no adapter_config.json, * but a has one' --op lora a.safetensors a
	warns "a/adapter_config.json: its ranks are not the result's" --op lora {a,b}/adapter_model.safetensors -o out.pt
}

@test "adapters in sub-folders have each their own configuration" {
	adapter a/one 1 "$ALPHA_1" 1,2,3 1,0
	adapter a/two 1 '"lora_alpha": 2' 1,2,3 1,0
	cp -r a b
	adapter b/two 2 '"lora_alpha": 8' 1,2,3,0,0,0 1,0,0,0
	quietly --op lora a b -o out/
	same "$(change out/one 1), $(change out/two 1)" '1 2 3 0 0 0, 3 6 9 0 0 0'
	same "$(grep -ho '"r": [0-9]*' out/*/*.json | xargs)" 'r: 1 r: 2'
}

@test "what it cannot combine is refused, or skipped" {
	local option
	adapter a 1 "$ALPHA_1" 1,2,3 1,2
	for option in --deltas --clip=1 --optimizer=adam; do
		refuses 64 "${option%=*} does not go with --op lora" fl-allreduce --op lora --base a "$option" a
	done
	refuses 64 '--lora-rank does not go with --op mean' fl-allreduce --lora-rank 2 a
	refuses 64 '--lora-rank: "4097" is not a whole number from 1 to 4096' fl-allreduce --op lora --lora-rank 4097 a
	refuses 64 'lora needs whole layers' fl-allreduce --op lora --server ./none --rank 0 --size 1 a -o out/
	keeps_output 65 'lora_A.weight: its other factor is missing or left out' --op lora --only '*_A*' a
	make-model plain.npz w:F32:2x2
	keeps_output 65 'plain.npz: --op lora finds no lora_A' --op lora plain.npz
	adapter dora 1 "$ALPHA_1" 1 1 x.q.lora_magnitude_vector:F32:2
	keeps_output 65 "lora_magnitude_vector: --op lora cannot combine DoRA's" --op lora dora
	adapter b 1 '"alpha_pattern": {".*q": 2}' 1 1
	keeps_output 65 'b/adapter_config.json: alpha_pattern has the regular expression ".\*q"' --op lora a b
	adapter b 1 '"alpha": 2' 1 1
	keeps_output 65 'b/adapter_config.json: the lora_alpha of * is not a number above 0' --op lora a b
	adapter b 1 ']' 1 1
	keeps_output 65 'b/adapter_config.json:1: ' --op lora a b
	adapter b 2 "$ALPHA_1" 1 1,inf
	keeps_output 65 'b: tensor *lora_B.weight: element 1 is infinite' --op lora a b
	warns 'b: * is infinite; skipping it' --op lora --skip-bad a b -o out/
	same "$(change out 1)" '1 2 3 2 4 6'
}
