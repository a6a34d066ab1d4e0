#!/usr/bin/env bats
# What a mean, noise or an optimiser would spoil in silence, and inputs whose settings disagree.
load ../common/helpers
load ../common/models
load ../common/allreduce

# pair TENSOR: write a.pt and b.pt, which differ in that tensor and in an ordinary one.
pair() {
	make-model a.pt w:F32:2=1 "$1=1"
	make-model b.pt w:F32:2=3 "$1=2"
}

@test "quantised weights, bytes and spectral norm's vectors get a warning if the inputs differ in them" {
	local row
	for row in 'q.weight:U8:4 quantised' 'q.qweight:I32:4 quantised' 'q.weight_scale_inv:F32: quantised' \
		'q.weight.absmax:F32:2 quantised' 'q.SCB:F32:2 quantised' 'rng_state:U8:9 generator*--except' \
		'notes:I8:9 text' 'conv.weight_u:F32:2 spectral' 'c.parametrizations.weight.0._u:F32:2 spectral'; do
		pair "${row% *}"
		warns "tensor ${row%%:*}: *${row#* }" a.pt b.pt -o out.pt
		quietly a.pt a.pt -o out.pt
		quietly --except "${row%%:*}" a.pt b.pt -o out.pt
	done
}

@test "ordinary tensors, plain numbers and rules that mix nothing get none" {
	local tensor
	for tensor in bn.num_batches_tracked:I64: conv.weight_v:F32:2 layer_scale:F32:2 q.weight:F8_E4M3:2 \
		steps:I32:2; do
		make-model a.pt "$tensor"
		make-model --seed 2 b.pt "$tensor"
		quietly a.pt b.pt -o out.pt
	done
	pair counts:U8:2
	quietly --op sum a.pt b.pt -o out.pt
	quietly --op krum a.pt b.pt b.pt -o out.pt
	texts '1 2' '3 4'
	quietly --dtype U8 1.txt 2.txt -o out.txt
}

@test "many tensors of one kind share a warning" {
	make-model a.pt q{1..12}.weight:I8:1=1
	make-model b.pt q{1..12}.weight:I8:1=3
	warns 'tensors q1.weight, q2.weight, * and 2 more: ' a.pt b.pt -o out.pt
}

@test "noise leaves no variance negative, and says so" {
	make-model a.npz bn.running_var:F32:999=0.001 bn.running_mean:F32:999=0.001
	warns 'tensor bn.running_var: noise or the optimiser made a variance negative' \
		--base a.npz --clip 1 --noise 1 --noise-seed 1 a.npz -o out.npz
	same "$(fl-model cat out.npz bn.running_var | exits 1 grep -c ^-)" 0
	(($(fl-model cat out.npz bn.running_mean | grep -c ^-) > 400))
}

@test "an unnamed array that may be a variance gets a warning if a step makes it negative" {
	make-model base.npz arr_0:F32:2=0 arr_1:F32:2=1,-1 arr_2:F32:2=0.05 arr_3:F32:2=5
	make-model a.npz arr_0:F32:2=-0.1 arr_1:F32:2=0.1,-1 arr_2:F32:2=0.02 arr_3:F32:2=4.9
	set -- --optimizer avgm --rate 3 --base base.npz a.npz -o out.npz
	warns 'tensor arr_2: it is negative in the result but in no input, *--plain' "$@"
	quietly "$@" --plain arr_2
	same "$(values out.npz arr_2)" '0.02 0.02'
}

# folders FILE A B: write the folders a and b, whose FILE has these contents.
folders() {
	rm -rf a b
	make-model a/ w:F32:1
	make-model b/ w:F32:1
	mkdir -p {a,b}/"$(dirname "$1")"
	echo "$2" >"a/$1"
	echo "$3" >"b/$1"
}

@test "folders that disagree on a tokenizer, configuration or adapter's scale get a warning" {
	folders tokenizer.json '{"model":{"vocab":{"a":0,"b":1}}}' '{"model":{"vocab":{"a":1,"b":0}}}'
	warns 'b/tokenizer.json: it differs from a/tokenizer.json in model, so rows for different tokens' a a b b -o out.pt
	folders tokenizer/vocab.txt 'a b' 'b a'
	warns 'b/tokenizer/vocab.txt: it differs from a/* in its content' a b -o out.pt
	folders config.json '{"id2label":{"0":"cat"}}' '{"id2label":{"0":"dog"}}'
	warns 'in id2label, so outputs for different classes' a b -o out.pt
	folders config.json '{"text":{"dtype":1,"rope_theta":1e4}}' '{"text":{"dtype":2,"rope_theta":1e6}}'
	warns 'in rope_theta, and the result has the settings of the first' a b -o out.pt
	folders adapter_config.json '{"lora_alpha":8}' '{"lora_alpha":32}'
	warns "in lora_alpha, so the adapters' scales differ; use --op lora" a b -o out.pt
	mv a/{,adapter_}model.safetensors
	mv b/{,adapter_}model.safetensors
	warns 'in lora_alpha' {a,b}/adapter_model.safetensors -o out.pt
}

@test "what differs between any two sites gets none" {
	folders config.json '{"_name_or_path":"/a","transformers_version":"4","dtype":"float16","n":1,"old":1}' \
		'{"n":1.0,"_name_or_path":"/b","transformers_version":"5","dtype":"float32","new":1}'
	quietly a b -o out.pt
	folders tokenizer.json '{"truncation":{"n":1},"model":{"vocab":{"a":0},"merges":["a b"]}}' \
		'{"truncation":{"n":2},"model":{"vocab":{"a":0},"merges":[["a","b"]]}}'
	quietly a b -o out.pt
	folders vocab.json '{"a":0,"b":1}' '{ "b": 1, "a": 0 }'
	quietly a b -o out.pt
	folders adapter_config.json '{"r":8,"target_modules":["q","v"]}' '{"r":8,"target_modules":["v","q"]}'
	quietly a b -o out.pt
	folders README.md a b
	quietly a b -o out.pt
}

# with_value FILE KEY PICKLE: write a checkpoint that has this value beside a tensor.
with_value() {
	printf %b "}(U$(le 1 ${#2})$2$3U\\x01w$(tensor 0 2 1)u." | checkpoint
	mv m.pt "$1"
}

@test "checkpoints and metadata that disagree on their classes get a warning" {
	with_value a.pt classes '](U\x01xU\x01ye'
	with_value b.pt classes '](U\x01yU\x01xe'
	warns 'b.pt: it differs from a.pt in classes, so outputs for different classes' a.pt b.pt -o out.pt
	with_value a.pt class_to_idx '}(U\x01xK\x00U\x01yK\x01u'
	with_value b.pt class_to_idx '}(U\x01yK\x01U\x01xK\x00u'
	quietly a.pt b.pt -o out.pt
	with_value b.pt class_to_idx '}(U\x01xK\x01U\x01yK\x00u'
	warns 'in class_to_idx' a.pt b.pt -o out.pt
	with_value a.pt files '](U\x01xe'
	with_value b.pt files '](U\x01ye'
	quietly a.pt b.pt -o out.pt
	make-model --metadata labels=x,y a.safetensors w:F32:1
	make-model --metadata labels=y,x b.safetensors w:F32:1
	warns 'in labels' a.safetensors b.safetensors -o out.pt
}
