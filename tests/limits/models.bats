#!/usr/bin/env bats
# The limits of flpipe-models(5), at each and just past it. The largest are in tests/slow/.
load ../common/helpers
load ../common/models
load ../common/lora

ones() { repeated 1 "$1" | sed 's/1/1,/g; s/,$//'; }

# tensor_of_rank RANK: writes m.pt.
tensor_of_rank() {
	local sizes view
	sizes="($(printf 'K\\x01%.0s' $(seq "$1"))t"
	view=$(tensor 0 1 1)
	printf %b "${view%%J*}K\\x00$sizes$sizes\\x89}tR." | checkpoint
}

@test "a tensor has up to 32 dimensions in every format" {
	local file
	safetensors "{$(entry - U8 "$(ones 32)" 0,1)}" 1
	npy "$(array "'|u1'" "$(ones 32)")" x
	tensor_of_rank 32
	for file in m.safetensors m.npy m.pt; do
		fl-model convert --no-sync $file out.npz
		same "$(fl-model info --fields shape out.npz)" "shape=[$(ones 32)]"
	done
	safetensors "{$(entry - U8 "$(ones 33)" 0,1)}" 1
	npy "$(array "'|u1'" "$(ones 33)")" x
	tensor_of_rank 33
	for file in m.safetensors m.npy m.pt; do
		past_limit $file 'has over 32 dimensions'
	done
}

@test "a tensor's name has up to 4,096 bytes" {
	local name out
	name=$(repeated n 4096)
	safetensors "{$(entry "$name" U8 1 0,1)}" 1
	for out in out.npz out.pt out/; do
		fl-model convert --no-sync m.safetensors $out
		same "$(flat $out "$name")" 32
	done
	safetensors "{$(entry "n$name" U8 1 0,1)}" 1
	past_limit m.safetensors 'its name is over 4096 bytes'
}

# No disk holds 2^56 elements, so a second dimension of 0 keeps the tensor empty.
@test "a shape spans up to 2^56 elements, and a model as many bytes" {
	safetensors "{$(entry w U8 0,$((1 << 56)) 0,0)}" 0
	same "$(fl-model info --fields shape m.safetensors)" "shape=[0,$((1 << 56))]"
	safetensors "{$(entry w U8 0,$(((1 << 56) + 1)) 0,0)}" 0
	past_limit m.safetensors 'impossibly large'
	safetensors "{$(entry w U16 $((1 << 55)) 0,0)}" 0
	past_limit m.safetensors 'truncated'
	safetensors "{$(entry w U16 $(((1 << 55) + 1)) 0,0)}" 0
	past_limit m.safetensors 'impossibly large'
}

@test "a header or an index over 100,000,000 bytes is refused unread" {
	printf '%b{' "$(le 8 100000001)" >m.safetensors
	truncate -s 100000009 m.safetensors
	past_limit m.safetensors 'the header claims 100000001 bytes, over the limit of 100000000'
	truncate -s 100000001 m.index.json
	past_limit m.index.json 'the index claims 100000001 bytes, over the limit'
}

@test "an entry of a header cannot fill the memory" {
	{
		printf '%b{"w":[' "$(le 8 99000000)"
		until_cut yes '{},' | head -c 4M
	} >m.safetensors
	truncate -s 100M m.safetensors
	past_limit m.safetensors 'the header has an entry of over 1000000 values'
}

# config_of VALUES: print a configuration with that many values.
config_of() {
	printf '{"lora_alpha":1,"r":2,"x":['
	until_cut yes null, | head -n $(($1 - 4))
	echo 'null]}'
}

@test "a side file's JSON has up to 2,000,000 values and 100,000,000 bytes" {
	adapter a 1 '"lora_alpha": 1' 1,2,3 1,0
	cp -r a b
	config_of 2000000 >b/adapter_config.json
	run -0 capped fl-allreduce --no-sync a b -o out/
	matches "$output" "*b/adapter_config.json: it differs from a/adapter_config.json in r,*"
	config_of 2000001 >b/adapter_config.json
	run -0 capped fl-allreduce --no-sync a b -o out/
	matches "$output" "*b/adapter_config.json: it has over 2000000 values, so * not compared"
	cp a/adapter_config.json b
	truncate -s 100000000 b/adapter_config.json
	refuses 65 'b/adapter_config.json:2: ' capped fl-allreduce --op lora a b -o out/
	truncate -s 100000001 b/adapter_config.json
	refuses 65 'b/adapter_config.json: it has over 100000000 bytes' capped fl-allreduce --op lora a b -o out/
}

@test "a .npy header has up to 4,096 bytes" {
	npy "$(array "'|u1'" 1,)" '\x07' 4096
	same "$(flat m.npy)" 7
	npy "$(array "'|u1'" 1,)" '\x07' 4097
	past_limit m.npy 'its header claims 4097 bytes, over the limit of 4096'
}

# nested LEVELS: a tuple of a tensor and of lists, one inside another.
nested() {
	{
		repeated ']' "$1"
		repeated a $(($1 - 1))
		printf %b "$(tensor 0 2 1)\\x86."
	} | checkpoint
}

@test "a pickle has up to 200 levels" {
	nested 200
	fl-model convert --no-sync m.pt out.pt
	same "$(flat out.pt)" '1 2'
	nested 201
	past_limit m.pt 'nested too deeply'
}

# long_tuple ITEMS: with a tensor first.
long_tuple() { { printf %b "($(tensor 0 2 1)" && repeated N $(($1 - 1)) && printf t.; } | checkpoint; }

@test "a tuple in a pickle has up to 260,000 items" {
	long_tuple 260000
	same "$(flat m.pt 0)" '1 2'
	long_tuple 262144
	past_limit m.pt 'too long a tuple'
}

# padded_pickle SIZE: a tensor, and zeros that deflate well. The file has 10,000 bytes.
padded_pickle() {
	{ printf %b "$(tensor 0 2 1)." && until_cut cat /dev/zero; } | head -c "$1" | checkpoint -9
	truncate -s 10000 m.pt
}

@test "a pickle is up to 20 times its file" {
	padded_pickle 200000
	same "$(flat m.pt)" '1 2'
	padded_pickle 200020
	past_limit m.pt 'its pickle of 200020 bytes is too large'
}

@test "a zip member grows up to 1,100 times, which is more than deflate can do" {
	local entry packed
	make-model w.npy w:U8:4M=0
	zip -q -9 m.npz w.npy
	entry=$(offset_of m.npz 'PK\x01\x02')
	packed=$(od -An -j $((entry + 20)) -N4 -tu4 m.npz)
	((packed * 1000 < 4 << 20))
	fl-model convert --no-sync m.npz out.npy
	cmp out.npy w.npy
	poke m.npz $((entry + 24)) "$(le 4 $(((packed + 1) * 1100)))"
	past_limit m.npz 'claims to expand more than any real data does'
}

# expanded ELEMENTS FILE_SIZE: one float, repeated by a stride of 0.
expanded() {
	printf %b "$(tensor 0 "$1" 0)." | checkpoint
	head -c $(($2 - 1000)) /dev/zero >a/padding
	zip -q -0 m.pt a/padding
	truncate -s "$2" m.pt
}

@test "a model past 256 MiB is up to 1,100 times its files" {
	expanded $((64 << 20)) 2000
	same "$(fl-model info --fields shape m.pt)" "shape=[$((64 << 20))]"
	expanded $(((64 << 20) + 1)) 2000
	past_limit m.pt 'its 2000 bytes claim to expand to 268435460'
	expanded 275000000 1000000
	same "$(fl-model info --fields shape m.pt)" 'shape=[275000000]'
	expanded 275000275 1000000
	past_limit m.pt 'its 1000000 bytes claim to expand'
}

@test "a number in text has up to 400 bytes" {
	echo "1.$(repeated 0 398)" >m.txt
	same "$(flat m.txt)" 1
	echo "1.$(repeated 0 399)" >m.txt
	past_limit m.txt '1: a number is over 400 bytes long'
}

@test "any number of shards is read, and as many written as there are descriptors" {
	local i map=
	mkdir m
	for i in {1..40}; do
		safetensors "{$(entry "w$i" U8 1 0,1)}" 1
		mv m.safetensors "m/$i.safetensors"
		map+=",\"w$i\":\"$i.safetensors\""
	done
	echo "{\"weight_map\":{${map#,}}}" >m/model.safetensors.index.json
	(ulimit -n 128 && fl-model convert --no-sync m out/)
	(ulimit -n 40 && fl-model diff m out)
	refuses 74 'other/*: Too many open files' capped prlimit --nofile=40 fl-model convert m other/
	[[ ! -e other ]]
}
