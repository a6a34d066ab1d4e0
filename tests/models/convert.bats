#!/usr/bin/env bats
# What fl-model convert changes on request, and the types that it can only copy.
load ../common/helpers
load ../common/models

names() { fl-model info --format tsv --fields "${2-name}" "$1" | tail -n +2 | xargs; }

@test "--only and --except choose by the old names, and --strip-prefix then shortens them" {
	make-model m.npz module.z:F32:1=1 module.a:F32:1=2 module.head:F32:1=3 step:I64:=4 other.module.x:F32:1
	fl-model convert --strip-prefix module. --except 'module.h*' --except 'other*' m.npz out.pt
	same "$(names out.pt): $(flat out.pt a) $(flat out.pt z) $(flat out.pt step)" 'a step z: 2 1 4'
	fl-model convert --only 'module.*' --except '*.z' m.npz out.pt
	same "$(names out.pt)" 'module.a module.head'
	fl-model convert --only 'model.*' --strip-prefix model. "$FORMS/nested_optimizer.pt" out.pt
	fl-model diff out.pt "$FORMS/state_dict.pt"
}

@test "a pattern or prefix that fits nothing is refused, and so are names that would collide" {
	make-model m.npz module.w:F32:1 w:F32:1
	refuses 64 '--only: no tensor matches "x"' fl-model convert --only x m.npz out.npz
	refuses 64 '--except: no tensor matches "x"' fl-model convert --except x m.npz out.npz
	refuses 64 '--except: it leaves no tensor' fl-model convert --except '*' m.npz out.npz
	refuses 64 '--strip-prefix: no tensor*"net."' fl-model convert --strip-prefix net. m.npz out.npz
	refuses 65 '--strip-prefix: tensor w appears twice' fl-model convert --strip-prefix module. m.npz out.npz
	refuses 64 '--cast: not an option of info' fl-model info --cast F16 m.npz
	same "$(ls -A)" m.npz
}

@test "a folder keeps its side files when tensors are left out, and loses shards that fall empty" {
	cp -r "$FORMS/sharded" in
	echo '{}' >in/config.json
	fl-model convert --only fc.weight --cast F16 in out/
	matches "$(cd out && echo *)" 'config.json model-0000?-of-00003.safetensors model.safetensors.index.json'
	same "$(names out name,dtype)" 'fc.weight F16'
	grep -q '"total_size": 24' out/*.index.json
}

@test "--cast rounds floats once, keeps integers and infinities, and refuses an overflow" {
	fl-model convert --cast float16 "$FORMS/f32.safetensors" half.safetensors
	fl-model diff half.safetensors "$FORMS/f16.safetensors"
	make-model m.npz w:F64:4=-inf,nan,2049.0001,70000
	refuses 65 'm.npz: tensor w: element 3 overflows F16' fl-model convert --cast F16 m.npz out.npz
	refuses 65 'm.npz: tensor w: element 0 overflows F8_E4M3' fl-model convert --cast F8_E4M3 m.npz out.pt
	make-model m.npz w:F64:3=-inf,nan,2049.00001
	fl-model convert --cast F16 m.npz out.npz
	same "$(flat out.npz)" '-inf nan 2050'
	refuses 64 '--cast: "I8" is not one of F64, F32, F16, BF16, F8_E4M3, F8_E5M2' fl-model convert --cast I8 m.npz out.npz
}

opaque() {
	safetensors "{$(entry c C64 1 0,8),$(entry e F8_E8M0 2 8,10),$(entry f F4 2,4 10,14),$(entry \
		g F6_E2M3 4 14,17),$(entry h F6_E3M2 4 17,20),$(entry i F8_E4M3FNUZ 1 20,21),$(entry \
		j F8_E5M2FNUZ 1 21,22),$(entry w F32 1 22,26)}" 26
}

@test "every type of safetensors is listed, copied and compared" {
	opaque
	same "$(names m.safetensors dtype)" 'C64 F8_E8M0 F4 F6_E2M3 F6_E3M2 F8_E4M3FNUZ F8_E5M2FNUZ F32'
	same "$(fl-model info --summary --fields elements,bytes m.safetensors)" 'elements=22 bytes=26'
	fl-model convert m.safetensors copy.safetensors
	fl-model diff m.safetensors copy.safetensors
	poke m.safetensors $(($(stat -c %s m.safetensors) - 15)) '\x21'
	same "$(flat m.safetensors f)" '0x20 0x21 0x20 0x20'
	same "$(exits 1 fl-model diff --tolerance 9 --fields name,a,b m.safetensors copy.safetensors)" 'name=f a=0x21 b=0x20'
	fl-model convert --except '[fgh]' m.safetensors m.pt
	same "$(names m.pt dtype)" 'C64 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ F32'
	refuses 65 'm.pt: tensor f has type F4, which PyTorch lacks' fl-model convert m.safetensors m.pt
	refuses 65 'm.txt: text cannot hold type C64' fl-model convert --only c m.safetensors m.txt
}

@test "a reduction copies such types when they are left out, and otherwise says how" {
	opaque
	refuses 65 'm.safetensors: tensor c: type C64 can only be copied*--except' fl-allreduce m.safetensors{,}
	fl-allreduce --except '[c-j]' m.safetensors{,} -o out.safetensors
	fl-model diff m.safetensors out.safetensors
}
