#!/usr/bin/env bats
# Damaged and hostile models are refused by name, in little memory, and nothing is written.
# shellcheck disable=SC2154 # `run` sets stderr.
load ../common/helpers
load ../common/models

@test "an empty or truncated model of any format is refused" {
	local file
	: >empty
	rejects empty 'the file is empty'
	for file in f32.safetensors w_v1.npy savez.npz state_dict.pt legacy.pt; do
		head -c -1 "$FORMS/$file" >"$file"
		rejects "$file" truncated
		head -c 100 "$FORMS/$file" >"$file"
		rejects "$file" '@(truncated|cut short)'
	done
	printf 'version https://git-lfs.github.com/spec/v1\n' >m.safetensors
	rejects m.safetensors 'git lfs pull'
	echo '<html>Not found</html>' >m.safetensors
	rejects m.safetensors 'not a safetensors file'
}

@test "a safetensors header that lies about sizes is refused" {
	safetensors "{$(entry w F32 2 0,8)}" 8
	fl-model info m.safetensors
	poke m.safetensors 7 '\x7f'
	rejects m.safetensors 'the header claims * over the limit'
	poke m.safetensors 0 "$(le 8 99000000)"
	rejects m.safetensors 'truncated: the header claims 99000000 bytes'
	truncate -s 100M m.safetensors
	rejects m.safetensors 'the header is damaged'
	safetensors "{$(entry w F32 1 0,8)}" 8
	rejects m.safetensors 'tensor w has 8 bytes, but its shape needs 4'
	safetensors "{$(entry w F32 4294967296,4294967296 0,0)}" 0
	rejects m.safetensors 'tensor w: its shape is impossibly large'
	safetensors "{$(entry w F32 1000000000000 0,4000000000000)}" 8
	rejects m.safetensors 'tensor w reaches past the end'
	safetensors "{$(entry w F32 -1 0,4)}" 4
	rejects m.safetensors 'tensor w has no valid dtype and shape'
}

@test "safetensors must tile their data, and name each tensor once" {
	safetensors "{$(entry a U8 2 0,2),$(entry b U8 2 1,3)}" 3
	rejects m.safetensors 'tensor b overlaps'
	safetensors "{$(entry a U8 2 0,2),$(entry b U8 2 3,5)}" 5
	rejects m.safetensors 'tensor b follows a hole'
	safetensors "{$(entry a U8 2 0,2)}" 5
	rejects m.safetensors '3 stray bytes'
	safetensors "{$(entry a U8 2 0,2),$(entry a U8 2 2,4)}" 4
	rejects m.safetensors 'tensor a appears twice'
	safetensors "{$(entry a C128 1 0,8)}" 8
	rejects m.safetensors 'tensor a has type C128, which is not supported'
	safetensors "{$(entry a F4 3 0,2)}" 2
	rejects m.safetensors 'tensor a: its elements fill no whole bytes'
	safetensors '{"__metadata__":{"n":1}}' 0
	rejects m.safetensors 'must map names to strings'
	safetensors '{}' 0
	rejects m.safetensors 'no tensors'
}

@test "a header that is not one JSON object with distinct keys is refused" {
	local w header
	w=$(entry w U8 1 0,1)
	for header in "{$w,}" "{,$w}" "{$w,,$w}" "{$w},{}" "{$w" "{$w]" "{$w}x"; do
		safetensors "$header" 1
		rejects m.safetensors 'the header is damaged'
	done
	safetensors "{\"__metadata__\":{},$w,\"__metadata__\":{}}" 1
	rejects m.safetensors '__metadata__ appears twice'
	safetensors "{\"__metadata__\":{\"a\":\"1\",\"a\":\"2\"},$w}" 1
	rejects m.safetensors 'duplicate object key'
}

@test "a tensor without plain values is refused, not passed over" {
	rejects "$FORMS/refuse_meta.pt" 'm is a pickled torch._utils._rebuild_meta_tensor_no_storage'
	printf %b "}(U\\x01w$(tensor 0 2 1)U\\x01x" \
		'ctorch._utils\n_rebuild_device_tensor_from_numpy\n)Ru.' | checkpoint
	rejects m.pt 'x is a pickled torch._utils._rebuild_device_tensor_from_numpy'
	printf %b "$(tensor 0 2 1 | sed 's/tR$/}U\\x03neg\\x88stR/')." | checkpoint
	rejects m.pt 'is a negated view'
}

@test "a .npy of another version or of records is refused" {
	npy "$(array "[('a', '|u1')]" 1,)" x
	rejects m.npy 'a structured array'
	poke m.npy 7 '\x01'
	rejects m.npy '.npy version 1.1 is not supported'
	poke m.npy 6 '\x04\x00'
	rejects m.npy '.npy version 4.0 is not supported'
}

@test "what only Python can read is refused with the line that saves it properly" {
	printf %b "cmy\\nAverage\\n)R}U\\x01w$(tensor 0 2 1)sb." | checkpoint
	rejects m.pt 'pickled my.Average*torch.save(model.state_dict(), path)'
	rejects "$FORMS/refuse_object.npy" 'object array*np.savez(path, '
	echo N. >a/constants.pkl
	echo N. | checkpoint
	rejects m.pt 'TorchScript*torch.save('
}

@test "a flipped bit in a zip member is refused" {
	local file
	for file in savez.npz state_dict.pt; do
		cp "$FORMS/$file" "$file"
		poke "$file" "$(offset_of "$file" '\xc1\x3e')" '\xc0'
		rejects "$file" 'fc.weight* is damaged: its CRC is wrong'
		refuses 65 "$file*CRC" fl-model cat "$file"
		refuses 65 "$file*CRC" fl-allreduce "$FORMS/f32.safetensors" "$file"
	done
	make-model w.npy w:F32:10K
	zip -q m.npz w.npy
	poke m.npz 30000 xx
	rejects m.npz 'member w.npy is damaged'
	make-model m.npz w:F32:10K
	poke m.npz 30000 xx
	rejects m.npz 'tensor w is damaged: its CRC is wrong'
}

@test "a zip that expands without end is refused" {
	local entry
	make-model w.npy w:U8:8K=0
	truncate -s 30M w.npy
	zip -q -1 m.npz w.npy
	rejects m.npz 'stray bytes follow tensor w'
	entry=$(offset_of m.npz 'PK\x01\x02')
	poke m.npz $((entry + 24)) "$(le 4 $((128 + 8192)))"
	(ulimit -f 100 && rejects m.npz 'member w.npy is damaged: it expands past its stated size')
	poke m.npz $((entry + 24)) "$(le 4 4000000000)"
	rejects m.npz 'member w.npy claims to expand more'
	printf %b "$(tensor 0 2000000000 0)." | checkpoint
	rejects m.pt 'claim to expand to 8000000000'
	repeated N 10M | checkpoint -1
	rejects m.pt 'its pickle of 10485760 bytes is too large'
}

@test "zip members that overlap, are packed oddly, or are not a model's, are refused" {
	make-model m.npz a:U8:1 b:U8:1
	poke m.npz $(($(offset_of m.npz 'PK\x01\x02') + 42)) "$(le 4 0)"
	rejects m.npz 'member ?.npy @(overlaps|has a damaged header)'
	make-model w.npy w:U8:8K=0
	zip -q -Z bzip2 bzip2.npz w.npy
	rejects bzip2.npz 'member w.npy is packed by method 12, and only deflate is read'
	zip -q cut.npz w.npy
	poke cut.npz $(($(offset_of cut.npz 'PK\x01\x02') + 20)) "$(le 4 20)"
	rejects cut.npz 'member w.npy is damaged: it is cut short'
	echo hello >notes
	zip -q other.zip notes
	rejects other.zip "neither NumPy's nor PyTorch's: it holds notes"
}

@test "a shard's name cannot leave its folder" {
	local name
	mkdir m
	make-model outside.safetensors w:F32:1
	for name in ../outside.safetensors "$PWD/outside.safetensors" .. ''; do
		echo "{\"weight_map\":{\"w\":\"$name\"}}" >m/model.safetensors.index.json
		rejects m 'tensor w: * is not the name of a file beside the index'
	done
	mkfifo m/pipe
	echo '{"weight_map":{"w":"pipe"}}' >m/model.safetensors.index.json
	rejects m 'pipe: not a file'
}

@test "an index must agree with its shards" {
	cp -r "$FORMS/sharded" m
	sed '/fc.bias/d' "$FORMS"/sharded/*.json >m/model.safetensors.index.json
	rejects m 'it does not list tensor fc.bias'
	sed '/fc.bias/{p;s/fc.bias/extra/}' "$FORMS"/sharded/*.json >m/model.safetensors.index.json
	rejects m 'tensor extra is not in model-00001'
	rm m/model-0000[12]*
	refuses 66 'm/model-00001-of-00003.safetensors: No such file' fl-model info m
	rm m/*.json
	rejects m 'no index'
	echo '{"weight_map":{},"weight_map":{}}' >m/model.safetensors.index.json
	rejects m 'weight_map appears twice'
}

@test "a folder must have one set of weights, and is named whole" {
	mkdir m
	refuses 66 'm: a folder without model.safetensors' fl-model info m
	cp "$FORMS"/{f16,f32}.safetensors m
	rejects m 'it holds both f*.safetensors and f*.safetensors; name the one'
	cp "$FORMS/savez.npz" m/model.safetensors
	rejects m 'neither safetensors nor a PyTorch checkpoint'
	refuses 65 'is missing*; name the folder, not its shards' fl-allreduce "$FORMS"/sharded/*.safetensors
}

@test "a cyclic, deep or self-multiplying pickle is refused" {
	printf '\x80\x02]q\x00h\x00a.' | checkpoint
	rejects m.pt 'contains itself'
	(printf N && repeated '\205' 1M && printf .) | checkpoint
	rejects m.pt 'nested too deeply'
	(repeated ']' 1M && repeated a 1M) | checkpoint
	rejects m.pt 'nested too deeply'
	local doubling
	doubling=$(printf 'q\\x00h\\x00\\x86%.0s' {1..60})
	printf %b "N$doubling." | checkpoint
	rejects m.pt 'repeats its parts'
	printf %b "$(tensor 0 2 1)$doubling." | checkpoint
	rejects m.pt 'repeats its parts'
	printf %b "ccollections\\nOrderedDict\\n)RU\\x01w$(tensor 0 2 1)s}NN${doubling}sb." | checkpoint
	rejects m.pt 'too large'
	printf 'Nr\xff\xff\xff\x7f.' | checkpoint
	rejects m.pt 'memo is out of order'
}

@test "a view must stay inside its storage" {
	printf %b "$(tensor 1 1 1)." | checkpoint
	same "$(fl-model cat m.pt)" 2
	printf %b "$(tensor 1 2 1)." | checkpoint
	rejects m.pt 'reaches past the end'
	printf %b "$(tensor 0 2 2)." | checkpoint
	rejects m.pt 'reaches past the end'
	printf %b "$(tensor 1 2 -1)." | checkpoint
	rejects m.pt 'no valid offset, shape and strides'
}

@test "a call in a pickle is neither run nor passed on" {
	printf %b "}(U\\x01w$(tensor 0 2 1)U\\x04hookcos\\nmkdir\\nU\\x03ran\\x85Ru." | checkpoint
	run -0 fl-model convert m.pt out.pt
	matches "$output" '*hook is saved as None*'
	same "$(fl-model cat out.pt w | xargs)" '1 2'
	[[ ! -e ran ]]
	run ! grep -q mkdir out.pt
}

@test "text that could be misread is refused by line" {
	refuses 65 "input:2: the row's length is 1, but the first row's is 2" fl-model cat - <<<$'1 2\n3'
	refuses 65 'input:1: a cell is empty' fl-model cat - <<<'1,,2'
	refuses 65 'input:1: both commas and spaces' fl-model cat - <<<'1,5 2,5'
	refuses 65 'input:1: "5;2" is not a number' fl-model cat - <<<'1,5;2,5'
	refuses 65 'input:2: "300" is not a number of type U8' fl-model cat --dtype U8 - <<<$'1\n300'
	refuses 65 "input:3: the row's length" fl-model cat - <<<$'1 2\r\n\r\n3\r'
	refuses 65 'no numbers' fl-model cat - <<<'# nothing'
}

@test "an input that changes while it is read is refused" {
	make-model m.safetensors w:F32:100
	cp m.safetensors other
	mkfifo pipe
	# The pipe opens only once the first input is open.
	spawn bash -c 'exec >pipe; echo x | dd of=m.safetensors bs=1 seek=200 conv=notrunc status=none; cat other'
	refuses 65 'm.safetensors: it changed while it was being read' \
		fl-allreduce -j 1 m.safetensors pipe -o out.safetensors
	[[ ! -e out.safetensors ]]
}

@test "tensors that differ in name, shape or type are named with both files" {
	make-model a.npz v:F32:1 w:F32:3
	make-model missing.pt w:F32:3
	make-model extra.pt u:F32:1 v:F32:1 w:F32:3
	make-model shape.pt v:F32:1 w:F32:1
	make-model type.pt v:F32:1 w:I32:3
	refuses 65 'missing.pt: tensor v is missing, but is in a.npz' fl-allreduce a.npz missing.pt
	refuses 65 'extra.pt: tensor u is not in a.npz' fl-allreduce a.npz extra.pt
	refuses 65 'shape.pt: tensor w has shape ?1], but ?3] in a.npz' fl-allreduce a.npz shape.pt
	refuses 65 'type.pt: tensor w has type I32, but F32 in a.npz' fl-allreduce a.npz type.pt
}
