#!/usr/bin/env bats
# fl-model pack and unpack, and packs as inputs of fl-allreduce.
load ../common/helpers
load ../common/models

pack() { fl-model pack --no-sync --base "$1" --compress "${@:2}"; }
unpack() { fl-model unpack --no-sync --base "$@"; }
size() { stat -c %s "$1"; }

# pair EXTENSION TENSOR...: base.EXTENSION and new.EXTENSION, with different values.
pair() {
	make-model --seed 1 "base.$1" "${@:2}"
	make-model --seed 2 "new.$1" "${@:2}"
}

# error_is GOT WANTED BASE ERROR: the squared error of tensor w, over its squared change, is within
# a tenth of ERROR.
error_is() {
	paste <(fl-model cat "$1" w) <(fl-model cat "$2" w) <(fl-model cat "$3" w) | awk -v wanted="$4" '
		{ n = NF / 3; for (i = 1; i <= n; i++) { e += ($i - $(n + i)) ^ 2; c += ($(n + i) - $(2 * n + i)) ^ 2 } }
		END { print "the error is " e / c; exit !(e / c > 0.9 * wanted && e / c < 1.1 * wanted) }'
}

@test "a lossless pack gives back the bytes of every format, against a like or an unlike base" {
	for file in state_dict.pt legacy.pt tied.pt noncontiguous.pt odd_values.pt odd.safetensors \
		f8_e4m3.safetensors savez_compressed.npz w_fortran.npy w_bigendian.npy empty.npy w.txt; do
		for base in "$file" bf16.safetensors; do
			pack "$FORMS/$base" lossless "$FORMS/$file" | unpack "$FORMS/$base" - | cmp - "$FORMS/$file"
		done
	done
}

@test "a lossless pack keeps -0 and the payloads of NaN, over frames, with or without vector code" {
	pair safetensors w:F32:262211 h:BF16:300 d:F64:70 b:U8:9
	poke new.safetensors $(($(size new.safetensors) - 2001)) '\0\0\0\x80\x01\x02\xc3\xff\x07\0\x80\x7f'
	pack base.safetensors lossless new.safetensors -o fast.pack
	FL_NO_SIMD=1 pack base.safetensors lossless new.safetensors | cmp - fast.pack
	unpack base.safetensors fast.pack | cmp - new.safetensors
	FL_NO_SIMD=1 unpack base.safetensors fast.pack | cmp - new.safetensors
	(($(pack base.safetensors lossless base.safetensors | wc -c) < 1000))
}

@test "a folder comes back with its other files, or in a quantised pack with the base's" {
	cp -r "$FORMS/sharded" new
	mkdir new/tokenizer
	echo words >new/tokenizer/vocab.txt
	pack "$FORMS/sharded" lossless new -o pack
	unpack "$FORMS/sharded" pack -o back/
	diff -r new back
	refuses 64 "standard output: a folder needs a name" unpack "$FORMS/sharded" pack
	pack "$FORMS/sharded" 2 new | unpack "$FORMS/sharded" - -o rough/
	same "$(ls rough)" "$(ls "$FORMS/sharded")"
	fl-model diff rough new
}

@test "each width of codes has its size and its error, and the same bytes without vector code" {
	pair npz w:F32:20000
	for mode in "4 7.6 0.0096" "2 15 0.133" "1 29 0.57"; do
		read -r bits smaller error <<<"$mode"
		pack base.npz "$bits" new.npz -o "$bits.pack"
		awk "BEGIN { exit !(80000 / $(size "$bits.pack") > $smaller * 0.93) }"
		unpack base.npz "$bits.pack" -o back.npz
		error_is back.npz new.npz base.npz "$error"
		FL_NO_SIMD=1 pack base.npz "$bits" new.npz | cmp - "$bits.pack"
		FL_NO_SIMD=1 unpack base.npz "$bits.pack" | cmp - back.npz
	done
}

@test "integers, statistics, masks, --plain tensors and short ones stay exact" {
	pair safetensors n:I64:99 bn.running_var:F32:128 head:F32:128 short:F32:63 e:F8_E4M3:128 mask:F32:128=0,-inf
	pack base.safetensors 1 --plain head new.safetensors | unpack base.safetensors - | cmp - new.safetensors
	pack base.safetensors 1 new.safetensors | unpack base.safetensors - -o rough.safetensors
	matches "$(exits 1 fl-model diff --fields name rough.safetensors new.safetensors)" "name=head"
	pack base.safetensors 1 --only short new.safetensors | unpack base.safetensors - -o part.safetensors
	same "$(flat part.safetensors short) $(flat part.safetensors n)" "$(flat new.safetensors short) $(flat base.safetensors n)"
	tied base.pt 1 2
	tied new.pt 3 4
	pack base.pt 2 new.pt | unpack base.pt - -o back.pt
	same "$(flat back.pt head) $(storages back.pt)" "3 4 1"
	for name in base new; do
		printf %b "}(U\\x03emb$(tensor 0 128 1)U\\x04head$(tensor 0 128 1)u." | sed 's/cpuK\x02/cpuK\x80/g' | checkpoint -0
		make-model --seed ${#name} values.raw :F32:128
		cp values.raw a/data/0
		zip -q -0 m.pt a/data/0
		mv m.pt $name.pt
	done
	pack base.pt 2 --plain head new.pt | unpack base.pt - | fl-model diff - new.pt
}

@test "fl-allreduce takes packs beside plain files, and their errors average out" {
	pair npz w:F64:8192
	for i in 1 2 3 4; do
		make-model "other$i.npz" w:F64:8192=$i
		pack base.npz lossless "other$i.npz" -o "exact$i.pack"
		make-model --seed 2 --metadata "n=$i" "new$i.safetensors" w:F64:8192
		pack base.npz 2 "new$i.safetensors" -o "$i.pack"
	done
	for op in mean median; do
		fl-allreduce --base base.npz --op $op exact[123].pack other4.npz |
			cmp - <(fl-allreduce --base base.npz --op $op other?.npz)
	done
	fl-allreduce --base base.npz [1-4].pack -o mean.npz
	error_is mean.npz new.npz base.npz 0.033
	unpack base.npz 1.pack -o 1.npz
	fl-allreduce --base base.npz --clip 1 1.pack | cmp - <(fl-allreduce --base base.npz --clip 1 1.npz)
}

@test "changes too small for BF16 reach the reducer" {
	make-model base.safetensors w:BF16:4096=1
	make-model step.safetensors w:F32:4096=0.001
	pack base.safetensors 4 --deltas step.safetensors -o pack
	fl-allreduce --base base.safetensors --deltas --optimizer avgm --rate 1000 pack -o out.safetensors
	fl-model cat out.safetensors w | awk '{ for (i = 1; i <= NF; i++) s += $i } END { exit !(s / 4096 > 1.98 && s / 4096 < 2.02) }'
	refuses 65 "pack: it was packed with --deltas, and is read without it" fl-allreduce --base base.safetensors pack
}

@test "another base, damage and NaN are refused by name, and nothing is written" {
	pair npz w:F32:5000
	for mode in lossless 2; do
		pack base.npz $mode new.npz -o good
		refuses 65 "good: it was packed against the model with xxh3 *, but new.npz has" unpack new.npz good -o out.npz
		refuses 65 "good: *--base" fl-allreduce good -o out.npz
		head -c -1 good >short
		cp good changed
		poke changed 500 'xyz'
		for file in short changed; do
			refuses 65 "$file: *" unpack base.npz $file -o out.npz
			refuses 65 "$file: *" fl-allreduce --base base.npz $file -o out.npz
		done
		sed '1s/version=1/version=2/' good >newer
		refuses 65 "newer: version 2 of flpipe-pack needs a newer flpipe" unpack base.npz newer -o out.npz
	done
	make-model nan.npz w:F32:5000=1,nan
	refuses 65 "nan.npz: tensor w: among elements 0 to 4095 is a change that is NaN" pack base.npz 2 nan.npz -o out.npz
	refuses 65 "new.npz: not *pack" unpack base.npz new.npz -o out.npz
	[[ ! -e out.npz ]]
	refuses 64 "pack needs --base" fl-model pack --compress 2 new.npz
	refuses 64 "--compress*3" pack base.npz 3 new.npz
	refuses 64 "--only and --except do not go with --compress lossless" pack base.npz lossless --only w new.npz
}

@test "a pack is known by its content under any name, and is no format to convert from or to" {
	pair raw :F32:5
	pack base.raw lossless --dtype F32 new.raw -o pack.raw
	fl-allreduce --dtype F32 --base base.raw pack.raw | cmp - new.raw
	refuses 65 "pack.raw: a packed update, not a model" fl-model convert --dtype F32 pack.raw out.npz
	refuses 64 "pack" fl-model convert --dtype F32 --to pack new.raw out
}

@test "memory does not grow with the model" {
	make-model base.safetensors w:F32:6M=1
	make-model new.safetensors w:F32:6M=1,2,3
	for mode in lossless 4; do
		within_memory 20 fl-model pack --no-sync --base base.safetensors --compress $mode new.safetensors -o pack
		within_memory 20 fl-allreduce --no-sync --base base.safetensors pack -o out.safetensors
	done
}

@test "packs of version 1 are read, and a quantised one is written with the same bytes" {
	cd "$DATA/formats/pack-1"
	unpack base.safetensors lossless.pack | cmp - new.safetensors
	unpack base.safetensors 2.pack | cmp - 2.safetensors
	pack base.safetensors 2 --except '*_var' new.safetensors | cmp - partial.pack
}
