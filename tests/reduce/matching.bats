#!/usr/bin/env bats
# What inputs need not agree on: tensors that are left out, float types, ties and masks.
# shellcheck disable=SC2154 # `run` sets stderr.
load ../common/helpers
load ../common/models
load ../common/allreduce

layout() { fl-model info --format tsv "$1" | tail -n +2 | xargs; }

@test "tensors that are left out may differ in shape or type, be missing or be extra" {
	make-model a.pt body:F32:2=1 head:F32:2=5 gone:I8:1=6 cast:F16:1=7
	make-model b.npz body:F32:2=3 head:I32:3=9 extra:F32:1=nan cast:F32:1=8
	make-model wanted.pt body:F32:2=2 head:F32:2=5 gone:I8:1=6 cast:F16:1=7
	quietly --only body a.pt b.npz -o out.pt
	fl-model diff out.pt wanted.pt
	quietly --except '[!b]*' --base a.pt b.npz a.pt -o out.pt
	fl-model diff out.pt wanted.pt
	quietly --only '[bh]*' --except head b.npz a.pt -o out.pt
	same "$(layout out.pt)" 'body F32 [2] cast F32 [1] extra F32 [1] head I32 [3]'
	refuses 65 'b.npz: tensor head has shape' fl-allreduce --only head a.pt b.npz
	refuses 65 'b.npz: tensor extra is not in a.pt' fl-allreduce --except head --except gone a.pt b.npz
	refuses 64 '--except: no tensor matches "haed"' fl-allreduce --except haed a.pt a.pt
}

@test "--skip-bad goes by the tensors that are reduced, whatever their float types" {
	make-model odd.npz body:F32:3=100 head:F32:1=1
	make-model a.npz body:F32:2=1 head:F32:2=2
	make-model b.npz body:F16:2=3 head:F32:3=3
	warns 'odd.npz: tensor body has shape' --skip-bad --only body odd.npz a.npz b.npz -o out.npz
	same "$(values out.npz body) $(values out.npz head)" '2 2 2 2'
	make-model a.npz body:F32:2=nan head:F32:2=2
	run -65 --separate-stderr fl-allreduce --skip-bad --only body a.npz b.npz -o out.npz
	matches "$stderr" '*a.npz was to give the result its form, but is bad*'
}

@test "mixed float types give the type that holds them all, in any order" {
	local row a b wanted
	for row in 'BF16 F32 F32' 'F16 BF16 F32' 'F8_E4M3 F8_E5M2 F16' 'F8_E5M2 BF16 BF16' 'F64 F16 F64'; do
		read -r a b wanted <<<"$row"
		make-model a.safetensors "w:$a:70001=1,-2"
		make-model b.safetensors "w:$b:70001=1.25,4"
		make-model wanted.safetensors "w:$wanted:70001=1.125,1"
		quietly a.safetensors b.safetensors -o ab.safetensors
		quietly --op median b.safetensors a.safetensors -o ba.safetensors
		cmp ab.safetensors wanted.safetensors
		cmp ba.safetensors wanted.safetensors
	done
}

# In F16 the inputs would be 2048 and 2050, whose mean rounds to 2048.
@test "with a base the result has its type, is rounded once, and must fit" {
	make-model base.npz w:F16:1=2048
	make-model a.npz w:F32:1=2048.9
	make-model b.npz w:F32:1=2049.5
	same "$(reduced --base base.npz a.npz b.npz) $(layout reduced.safetensors)" '2050 w F16 [1]'
	same "$(reduced --base base.npz --optimizer avgm a.npz b.npz)" 2050
	same "$(reduced --base a.npz --op sum base.npz base.npz) $(layout reduced.safetensors)" '4096 w F32 [1]'
	make-model big.npz w:F32:1=1e6
	keeps_output 65 'the result: tensor w: element 0 overflows F16' --base base.npz big.npz
}

masked() { make-model "$1.npz" "mask:F32:1300=0,-inf,0" "w:F32:2=$2"; }

@test "an infinity that all inputs have is kept, under every kind of option" {
	local options
	masked base 0
	masked a 3,4
	masked b 6,8
	for options in '--weights 0,1,1' '--op median' '--op trimmed --trim 0.4' '--op krum' '--op bulyan' \
		'--clip 1' '--optimizer adam --moments-out moments' '--op max --clip 99'; do
		# shellcheck disable=SC2086 # They are several words.
		quietly $options --base base.npz a.npz b.npz b.npz -o out.npz
		same "$options: $(values out.npz mask)" "$options: $(values base.npz mask)"
	done
	same "$(fl-model cat moments m.mask | sort -u)" 0
	same "$(fl-allreduce --explain --fields norm --base base.npz a.npz b.npz | xargs)" 'norm=5 norm=10'
	make-model delta.npz mask:F32:1300=0 w:F32:2=1
	quietly --deltas --base base.npz delta.npz -o out.npz
	same "$(values out.npz mask)" "$(values base.npz mask)"
}

@test "an infinity that another input or the base lacks is refused, or its input skipped" {
	masked a 1
	masked b 3
	masked inf 1,inf
	make-model nan.npz mask:F32:1300=nan w:F32:2=nan
	make-model plus.npz mask:F32:1300=0,inf,0 w:F32:2=1
	keeps_output 65 'inf.npz: tensor w: element 1 is infinite' a.npz inf.npz
	keeps_output 65 'nan.npz: tensor mask: element 0 is NaN' --op median a.npz nan.npz
	keeps_output 65 'plus.npz: tensor mask: element 1 is infinite' a.npz plus.npz
	keeps_output 65 'inf.npz: tensor w: element 1 is infinite' --base a.npz --clip 1 inf.npz inf.npz
	keeps_output 65 'a.npz: tensor mask: element 1 is infinite' --base b.npz --deltas a.npz a.npz
	same "$(fl-allreduce --skip-bad --explain --fields used nan.npz inf.npz inf.npz a.npz plus.npz b.npz -o out.npz | xargs)" \
		'used=no used=no used=no used=yes used=no used=yes'
	same "$(values out.npz w)" '2 2'
}

@test "a tied weight matches a file that has it under either name" {
	local name
	tied a.pt 1 2
	for name in emb head; do
		make-model b.safetensors "$name:F32:2=3,6"
		quietly a.pt b.safetensors -o out.pt
		same "$(storages out.pt): $(values out.pt emb) $(values out.pt head)" '1: 2 4 2 4'
		quietly b.safetensors a.pt -o out.safetensors
		same "$(layout out.safetensors): $(values out.safetensors)" "$name F32 [2]: 2 4"
	done
	fl-model convert a.pt copies.npz
	refuses 65 'b.safetensors: tensor emb is missing' fl-allreduce copies.npz b.safetensors
	refuses 65 'copies.npz: tensor emb is not in b.safetensors' fl-allreduce b.safetensors copies.npz
}

@test "safetensors files that kept different names of a tie match by their metadata" {
	make-model a.safetensors emb:F32:1=1
	make-model --metadata emb=head b.safetensors head:F32:1=3
	same "$(reduced a.safetensors b.safetensors) $(reduced b.safetensors a.safetensors)" '2 2'
}

@test "each name of a tie counts in a norm, and both get the same noise" {
	tied base.pt 0 0
	make-model a.safetensors emb:F32:2=1,1
	same "$(fl-allreduce --explain --fields norm --base base.pt a.safetensors)" norm=2
	quietly --base base.pt --clip 1 --noise 1 a.safetensors -o out.npz
	same "$(values out.npz head)" "$(values out.npz emb)"
}

@test "a tie ends where an input has two tensors, or only one name is reduced" {
	tied a.pt 1 2
	make-model b.npz emb:F32:2=3,4 head:F32:2=5,6
	quietly a.pt b.npz -o out.pt
	same "$(values out.pt emb) $(values out.pt head)" '2 3 3 4'
	warns 'tensors emb and head are tied, but only one is reduced' --only emb a.pt b.npz -o out.pt
	same "$(values out.pt emb) $(values out.pt head)" '2 3 1 2'
}

@test "a wrapper's prefix is named, in either input and inside a name" {
	make-model a.npz net.fc.w:F32:1
	make-model b.npz module.net.fc.w:F32:1
	make-model c.npz net._orig_mod.fc.w:F32:1
	refuses 65 'b.npz: tensor net.fc.w is missing*prefix "module.", *--strip-prefix' fl-allreduce a.npz b.npz
	refuses 65 'a.npz: tensor module.net.fc.w is missing*prefix "module."' fl-allreduce b.npz a.npz
	refuses 65 'c.npz: *prefix "_orig_mod."' fl-allreduce a.npz c.npz
	fl-model convert --strip-prefix module. b.npz - | fl-allreduce a.npz - -o out.npz
}
