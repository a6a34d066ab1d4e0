#!/usr/bin/env bats
# fl-model, and what every format keeps.
# shellcheck disable=SC2154 # `run` sets stderr.
load ../common/helpers
load ../common/models

@test "info lists tensors in natural order, as records or as a table" {
	make-model m.safetensors layer10:F32:2x3 layer2:BF16:4 'a "b":I64:'
	same "$(fl-model info m.safetensors)" 'name="a \"b\"" dtype=I64 shape=[]
name=layer2 dtype=BF16 shape=[4]
name=layer10 dtype=F32 shape=[2,3]'
	same "$(fl-model info m.safetensors --format csv --fields shape,name | tail -1)" '"[2,3]",layer10'
}

@test "the summary's checksum is xxhsum's, of a file or of a folder's shards" {
	local sum
	sum=$(xxhsum -H3 <"$FORMS/savez.npz" | grep -oE '[0-9a-f]{16}')
	same "$(fl-model info --summary - <"$FORMS/savez.npz")" \
		"model=- format=npz tensors=9 elements=43 bytes=176 xxh3=$sum"
	sum=$(cat "$FORMS"/sharded/*.safetensors | xxhsum -H3 | grep -oE '[0-9a-f]{16}')
	same "$(fl-model info --summary --fields xxh3 "$FORMS/sharded")" "xxh3=$sum"
}

@test "cat prints rows, and integers above 2^53 exactly" {
	make-model m.npz w:F32:2x2=0.1,-2,nan,inf n:I64:=9007199254740993
	same "$(fl-model cat m.npz w)" $'0.1 -2\nnan inf'
	same "$(fl-model cat m.npz)" '# name=n dtype=I64 shape=[]
9007199254740993
# name=w dtype=F32 shape=[2,2]
0.1 -2
nan inf'
	refuses 65 'm.npz: no tensor x' fl-model cat m.npz x
}

@test "diff says how each tensor differs, and exits 1" {
	make-model a.npz same:F32:2=nan,0 v:F32:4=1,2,3,4 s:F32:1 t:F32:1=1 gone:U8:1 n:I64:=9007199254740993
	make-model b.pt same:F32:2=nan,-0 v:F32:4=1,2.5,5,4 s:F32:3 t:F64:1=1 new:U8:1 n:I64:=9007199254740992
	run -1 fl-model diff a.npz b.pt
	same "$output" 'name=gone differs=presence a=yes b=no
name=n differs=values a=9007199254740993 b=9007199254740992 at=0 by=1 count=1
name=s differs=shape a=[1] b=[3]
name=t differs=dtype a=F32 b=F64
name=v differs=values a=3 b=5 at=2 by=2 count=2
name=new differs=presence a=no b=yes'
	run -0 fl-model diff a.npz a.npz
	same "$output" ""
}

@test "a tolerance lets types and close values differ, but not a NaN" {
	fl-model diff --tolerance 0.001 "$FORMS/f32.safetensors" "$FORMS/f16.safetensors"
	run -1 fl-model diff --tolerance 1e-5 "$FORMS/f32.safetensors" "$FORMS/f16.safetensors"
	make-model whole.npy n:I64:=9007199254740993
	make-model real.npy n:F64:=9007199254740992
	run -1 fl-model diff --tolerance 0 --fields by whole.npy real.npy
	same "$output" by=1
	run -1 fl-model diff --tolerance 1e300 <(echo nan) <(echo 1)
}

@test "every form survives conversion to safetensors, a checkpoint and a folder" {
	local file out
	for file in $(cut -f1 "$FORMS/expected.tsv" | uniq | grep -v raw); do
		for out in out.safetensors out.pt out/; do
			fl-model convert --no-sync "$FORMS/$file" $out
			fl-model diff "$FORMS/$file" $out
		done
	done
}

@test "every type survives each format that has it" {
	local type tensors=()
	for type in F64 F32 F16 I64 I32 I16 I8 U64 U32 U16 U8 BOOL; do
		tensors+=("$type:$type:3x5")
	done
	make-model all.safetensors "${tensors[@]}" none:F32:0x3 one:F32:
	fl-model convert all.safetensors all.npz
	fl-model convert all.npz all.pt
	fl-model convert all.pt again.safetensors
	fl-model diff all.safetensors again.safetensors
	unzip -tq all.npz
	unzip -tq all.pt
	refuses 65 'b.npz: tensor *BF16, which NumPy lacks' fl-model convert "$FORMS/bf16.pt" b.npz
	[[ ! -e b.npz ]]
}

@test "formats are told by content, from files and from pipes" {
	local file
	for file in f32.safetensors savez.npz savez_compressed.npz state_dict.pt legacy.pt; do
		cp "$FORMS/$file" misnamed.npy
		fl-model diff misnamed.npy <(cat "$FORMS/$file")
		fl-model convert - - <"$FORMS/$file" | fl-model diff - "$FORMS/sharded"
	done
}

@test "the output's format follows --to, else its extension, else the input's" {
	format() { fl-model convert "$@" && fl-model info --summary --fields format "$2"; }
	same "$(format "$FORMS/savez.npz" plain)" format=npz
	same "$(format "$FORMS/savez.npz" M.PTH)" format=torch
	same "$(format "$FORMS/savez.npz" pytorch_model.bin)" format=torch
	same "$(format "$FORMS/savez.npz" odd.npz --to safetensors)" format=safetensors
	same "$(format "$FORMS/sharded" folder)" format=folder
	fl-model convert --dtype F32 "$FORMS/w_f32le.raw" w.bin
	cmp w.bin "$FORMS/w_f32le.raw"
	refuses 64 'npy format holds one tensor, and this model has 9' fl-model convert plain x.npy
}

@test "a binary model is not sent to a terminal, but text is" {
	run -64 script -qec "fl-model convert '$FORMS/w_v1.npy' -" /dev/null
	matches "$output" '*a terminal cannot show*'
	run -0 script -qec "fl-model convert '$FORMS/w_v1.npy' - --to text" /dev/null
	matches "$output" '0.37851018 *'
}

@test "the same tensors give the same bytes, whatever their order or alignment" {
	make-model one.safetensors a:U8:1=7 b:F32:1=1
	local header='{"b":{"dtype":"F32","shape":[1],"data_offsets":[1,5]},'
	header+='"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
	printf '%b\0\0\0\0\0\0\0%s\7\0\0\200\77' "\\x$(printf %x ${#header})" "$header" >unaligned
	fl-model convert unaligned two.safetensors
	cmp one.safetensors two.safetensors
}

@test "metadata, the order of arrays and a checkpoint's nesting are kept" {
	make-model --metadata 'note=a "b"' m.safetensors w:F32:2
	fl-model convert m.safetensors m/
	grep -qF '"__metadata__":{"format":"pt","note":"a \"b\""}' m/model.safetensors
	fl-model convert "$FORMS/state_dict.pt" m.npz
	same "$(unzip -Z1 m.npz)" "$(unzip -Z1 "$FORMS/savez.npz")"
	fl-model convert "$FORMS/nested.pt" m.pt
	unzip -p m.pt archive/data.pkl >pickle
	grep -q epoch pickle
	run ! grep -qF model.fc pickle
}

# PyTorch loads the second file with weights_only=True, and finds it equal to the first.
@test "a checkpoint's plain values are written anew" {
	run -0 fl-model convert "$FORMS/plain_values.pt" m.pt
	same "$output" ""
	cmp m.pt "$FORMS/plain_values_written.pt"
}

@test "a checkpoint may lack CRCs, be big-endian, or come from a TPU" {
	same "$(flat "$FORMS/no_crc.pth")" '0 1 2 3'
	printf %b "ctorch._utils\\n_rebuild_device_tensor_from_cpu_tensor\\n($(tensor 0 2 1)" \
		'ctorch\nfloat32\nU\x05xla:0\x89tR.' | checkpoint
	same "$(flat m.pt)" '1 2'
	printf big >a/byteorder
	printf '\100\100\0\0\100\200\0\0' >a/data/0
	zip -q m.pt a/byteorder a/data/0
	same "$(flat m.pt)" '3 4'
}

@test "big-endian arrays of every width are read" {
	npy "$(array "'>i2'" 2,)" '\x01\x02\xff\xfe'
	same "$(flat m.npy)" '258 -2'
	npy "$(array "'>f8'" '')" '\x40\x08\0\0\0\0\0\0'
	same "$(flat m.npy)" 3
}

@test "a zip may have data descriptors, wide fields and a comment" {
	same "$(flat "$FORMS/streamed.npz" w)" '0 1 2 3'
	make-model w.npy w:I8:100=5
	echo 'a comment' | zip -q -fz -z m.npz w.npy
	same "$(fl-model cat m.npz w | uniq -c | xargs)" '100 5'
}

@test "a header's names may hold what looks like its punctuation" {
	safetensors " {$(entry 'a,\"}{[' U8 1 0,1) , $(entry "b\\\\" U8 1 1,2)}  " 2
	same "$(flat m.safetensors 'a,"}{[') $(flat m.safetensors "b\\")" '32 32'
}

@test "tied and transposed weights reduce to the right values" {
	make-model zeros.safetensors emb.weight:F32:4x3=0 head.weight:F32:4x3=0
	fl-allreduce --op sum "$FORMS/tied.pt" zeros.safetensors -o sum.pt
	fl-model diff sum.pt "$FORMS/tied.pt"
	fl-allreduce "$FORMS"/w_{fortran,bigendian,v1}.npy "$FORMS/bare_tensor.pt" -o mean.npy
	cmp mean.npy "$FORMS/w_v1.npy"
	fl-model convert "$FORMS/noncontiguous.pt" plain.npz
	fl-allreduce "$FORMS/noncontiguous.pt" plain.npz -o mean.pt
	fl-model diff mean.pt plain.npz
}

@test "text is read as people save it, and written alike" {
	printf '\357\273\277# a, b\r\n1, 2.5 # note\r\n\r\n-3,1e2' >t
	same "$(fl-model info t)" 'name=- dtype=F64 shape=[2,2]'
	same "$(fl-model convert t -)" $'1,2.5\n-3,100'
	fl-model convert t t.tsv
	same "$(<t.tsv)" $'1\t2.5\n-3\t100'
	same "$(echo 1 2 3 | fl-model convert - -)" '1 2 3'
	fl-model diff <(echo 1 2 3) <(seq 3)
	fl-model diff t <(printf '1 2.5 # note\r-3 100\r')
	fl-model convert t.tsv t.csv
	same "$(<t.csv)" $'1,2.5\n-3,100'
	same "$(echo 18446744073709551615 3.0e+00 | flat --dtype uint64 -)" '18446744073709551615 3'
}

@test "raw numbers are read only with --dtype" {
	printf '\1\0\2\0\377\377' >numbers
	same "$(flat --dtype I16 numbers)" '1 2 -1'
	refuses 65 'numbers: not a model in a known format*--dtype' fl-model cat numbers
	refuses 65 '6 bytes are not a whole number of F32' fl-model cat --dtype F32 numbers
	echo 1 >digits.raw
	same "$(flat --dtype U8 digits.raw)" '49 10'
}

@test "a folder keeps its shards and side files, but no other weights" {
	cp -r "$FORMS/sharded" in
	mkdir in/pooling in/.git
	echo '{}' | tee in/config.json in/pooling/config.json in/.git/HEAD in/tf_model.h5 secret
	ln -s ../secret in/vocab.txt
	run -0 fl-model convert in out/
	same "$output" "fl-model: in/tf_model.h5: left out, since its weights are not the result's
fl-model: in/vocab.txt: left out, since it is not a file of that folder"
	same "$(cd out && find . -type f | LC_ALL=C sort | xargs)" \
		"./config.json $(echo ./model-0000{1,2,3}-of-00003.safetensors) ./model.safetensors.index.json ./pooling/config.json"
	fl-model diff {in,out}/model-00002-of-00003.safetensors
	fl-model diff in out/model.safetensors.index.json
	grep -q '"total_size": 176' out/*.index.json
}

@test "a folder of links in the hub's cache is read like any other" {
	mkdir -p cache/blobs cache/snapshots/1
	cp "$FORMS/state_dict.pt" cache/blobs/aa
	echo '{}' >cache/blobs/bb
	ln -s ../../blobs/aa cache/snapshots/1/pytorch_model.bin
	ln -s ../../blobs/bb cache/snapshots/1/config.json
	fl-model convert cache/snapshots/1 out/
	same "$(find out -type f | sort | xargs)" 'out/config.json out/model.safetensors'
	fl-model diff out "$FORMS/savez.npz"
}

@test "a folder replaces an earlier result, but never other files" {
	fl-model convert "$FORMS/sharded" out/
	mkdir -p .out.part/new/left-by-a-kill
	fl-model convert "$FORMS/odd.pt" out/
	same "$(find . -mindepth 1 | sort | xargs)" './out ./out/model.safetensors'
	echo precious >out/notes
	refuses 64 'out/: replacing this folder would lose notes' fl-model convert "$FORMS/sharded" out/
	refuses 64 'working directory' fl-model convert "$FORMS/sharded" ./
	fl-model convert out out/
	same "$(<out/notes)" precious
	fl-model diff out "$FORMS/odd.pt"
	same "$(ls -A)" out
}

@test "an output is synced before it takes its name" {
	[[ -z ${FL_SANITIZED-} ]] || skip "the leak checker cannot run under strace"
	strace -o /dev/null true || skip "needs ptrace"
	calls() { strace -qq -e fsync,/^rename fl-model convert "$@" 2>&1 | grep -oE '^(fsync|rename)' | xargs; }
	same "$(calls "$FORMS/savez.npz" m.pt)" 'fsync rename fsync'
	matches "$(calls "$FORMS/sharded" m/)" '*fsync fsync fsync fsync fsync rename fsync*'
	same "$(calls --no-sync "$FORMS/savez.npz" m.pt)" rename
}

@test "a full disk leaves the earlier output as it was" {
	needs_namespaces
	make-model big.safetensors w:F32:100K=1.25
	echo 1 >small
	for out in m.safetensors m.npz m.pt m.txt m/; do
		run -0 on_small_disk 64k "fl-model convert small disk/$out
			fl-model convert big.safetensors disk/$out || echo status \$?
			fl-model cat disk/$out; ls -A disk"
		matches "$output" "fl-model: disk/m*: No space left on device"$'\nstatus 74\n1\n'"${out%/}"
	done
}

@test "memory does not grow with the model" {
	make-model big.npy w:F32:4Kx4K=1,2,3,4,5,6
	printf 'True, ' | dd of=big.npy bs=1 seek=44 conv=notrunc status=none # fortran_order
	within_memory 24 fl-model convert --no-sync big.npy big.pt
	same "$(until_cut fl-model cat big.pt | head -c 11)" '1 5 3 1 5 3'
	zip -q -1 big.npz big.npy
	within_memory 24 fl-model convert --no-sync big.npz big.raw
	same "$(od -An -N12 -f big.raw | xargs)" '1 5 3'
}

@test "thousands of inputs in mixed formats need few descriptors" {
	local inputs
	mapfile -t inputs < <(until_cut yes "$(printf '%s\n' forms/{savez_compressed.npz,state_dict.pt,sharded})" | head -2000)
	ln -s "$FORMS" forms
	(ulimit -n 64 && within_memory 32 fl-allreduce -j64 "${inputs[@]}" -o mean.safetensors)
	fl-model diff mean.safetensors forms/f32.safetensors
}

@test "mistakes on the command line are named" {
	refuses 64 'say what to do' fl-model
	refuses 64 '"show" is not one of' fl-model show x
	refuses 64 'convert needs IN OUT' fl-model convert x
	refuses 64 'y: unexpected operand' fl-model info x y
	refuses 64 '--tolerance: not an option of cat' fl-model cat x --tolerance 1
	refuses 64 '--dtype: "F7" is not one of F64' fl-model cat x --dtype F7
	refuses 66 'x: No such file' fl-model info x
}

@test "convert refuses a format or a cast that it would only seem to make" {
	make-model m.safetensors w:F32:2
	refuses 64 "m.onnx: flpipe writes no .onnx files" fl-model convert m.safetensors m.onnx
	refuses 64 "m.safetensors states its own types" fl-model convert --dtype F16 m.safetensors half.safetensors
	same "$(ls)" m.safetensors
	cp m.safetensors odd.pkl
	fl-model convert odd.pkl copy.pkl
	fl-model convert m.safetensors m.v2
	cmp copy.pkl m.v2
}
