#!/usr/bin/env bats
# fl-mask, and the sum of its boxes by fl-allreduce.
load ../common/helpers
load ../common/allreduce
load ../common/secure

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	fl-keys init ca
	fl-keys issue ca lead --role admin -o lead.kit
	for id in a b c d; do fl-keys issue ca "$id" -o "$id.kit"; done
	for id in a b c d lead; do tar -xOf "$id.kit" cert.pem >"$id.pem"; done
	cat c.pem a.pem b.pem >peers
}

setup() {
	enter_scratch
	cp "$BATS_FILE_TMPDIR"/{*.kit,*.pem,peers} .
	ROUND=1
}

# mask ID MODEL OPTION...: write ID.box.
mask() { fl-mask --no-sync --kit "$1.kit" --peers peers --round "$ROUND" "${@:2}" -o "$1.box"; }

# mask_all A B C OPTION...: mask these three models in a new round.
mask_all() {
	ROUND=$((ROUND + 1))
	mask a "$1" "${@:4}"
	mask b "$2" "${@:4}"
	mask c "$3" "${@:4}"
}

@test "boxes give the plain weighted mean within the bound, and integers exactly" {
	for seed in 0 1 2 3; do make-model --seed $seed $seed.safetensors w:F64:70x1000 n:I64:50 u:U8:9; done
	mask a 1.safetensors --base 0.safetensors --weight 1
	mask b 2.safetensors --base 0.safetensors --weight 10
	mask c 3.safetensors --base 0.safetensors --weight 1000
	matches "$(fl-allreduce --base 0.safetensors ./?.box --summary -o got.safetensors)" "* weight=1011 *"
	fl-allreduce --weights 1,10,1000 [123].safetensors -o wanted.safetensors
	for tensor in n u; do same "$(values got.safetensors $tensor)" "$(values wanted.safetensors $tensor)"; done
	paste <(fl-model cat got.safetensors w | tr ' ' '\n') <(fl-model cat wanted.safetensors w | tr ' ' '\n') |
		awk '($1 - $2) ^ 2 > (3 * 2 ^ -25 / 1011 + 1e-15) ^ 2 { exit 1 } END { exit NR != 70000 }'
	for order in "c.box a.box b.box -j 1" "b.box c.box a.box -j 5"; do
		# shellcheck disable=SC2086 # The words are arguments.
		fl-allreduce --base 0.safetensors $order | cmp - got.safetensors
	done
}

@test "boxes go through pipes and lists, and give a sum, a clipped mean or an optimiser's step" {
	texts '1 -2' '4 0.5' '-2 7.5' '1 1'
	mask_all 1.txt 2.txt 3.txt
	same "$(fl-allreduce - <(cat b.box) c.box < <(cat a.box) | xargs)" "1 2"
	same "$(printf 'model=%s.box\n' a b c | fl-allreduce --op sum --from - | xargs)" "3 6"
	same "$(fl-allreduce --base 4.txt --deltas ./?.box)" "2 3"
	mask_all 1.txt 2.txt 3.txt --base 4.txt
	same "$(fl-allreduce --op sum --base 4.txt ./?.box)" "3 6"
	same "$(fl-allreduce --base 4.txt --optimizer avgm --rate 3 ./?.box)" "1 4"
	texts '4 5' '1 1.75' '1 1'
	mask_all 1.txt 2.txt 3.txt --base 4.txt --clip 2.5
	same "$(fl-allreduce --op sum --base 4.txt ./?.box)" "4.5 5.75"
}

@test "a base's infinities, ties and form are kept" {
	make-model --metadata note=base 0.safetensors mask:F32:2=-inf,0 w:F16:2=1,2
	make-model --metadata note=site 1.safetensors mask:F32:2=-inf,3 w:F32:2=2,4
	mask_all 1.safetensors 1.safetensors 0.safetensors --base 0.safetensors
	fl-allreduce --op sum --base 0.safetensors ./?.box -o sum.safetensors
	same "$(values sum.safetensors mask) / $(values sum.safetensors w)" "-inf 6 / 5 10"
	matches "$(head -c 200 sum.safetensors | tr -d '\0')" '*"note":"base"*"dtype":"F16"*'
}

@test "all sites at the bound sum exactly with either sign, and one past it is refused" {
	bound=$(((2 ** 63 - 1) / 3))
	make-model at.safetensors "n:I64:2=$bound,-$bound"
	mask_all at.safetensors at.safetensors at.safetensors
	same "$(reduced --op sum ./?.box)" "$((3 * bound)) -$((3 * bound))"
	for value in $((bound + 1)) -$((bound + 1)); do
		make-model past.safetensors "n:I64:2=0,$value"
		refuses 65 "past.safetensors: tensor n: element 1 is too large for a sum of 3" mask a past.safetensors
	done
	texts '183251937962 -183251937962' 183251937963 '0 nan' 183251937
	mask_all 1.txt 1.txt 1.txt
	same "$(fl-allreduce ./?.box | xargs)" "183251937962 -183251937962"
	refuses 65 "2.txt: element 0 is too large" mask a 2.txt
	refuses 65 "4.txt: element 0 is too large*weight 1001" mask a 4.txt --weight 1001
	refuses 65 "3.txt: element 1 is NaN" mask a 3.txt
	make-model full.safetensors n:U8:1=200
	mask_all full.safetensors full.safetensors full.safetensors
	refuses 65 "tensor n: element 0 overflows U8" reduced --op sum ./?.box
}

# The count of each byte's value has 255 degrees of freedom, so 450 is passed once in 10^12.
@test "a box of zeros is uniform bytes, and other ones in each round and run" {
	make-model 0.safetensors w:F32:4096=0
	for name in "--round 1" "--round 2" "--round 1 --run other"; do
		# shellcheck disable=SC2086 # The words are arguments.
		fl-mask --kit a.kit --peers peers $name 0.safetensors | tail -c 32768 | od -An -v -tu1 -w1 >"bytes $name"
		awk '{ n[$1]++ } END { for (i = 0; i < 256; i++) x += (n[i] - 128) ^ 2 / 128; exit x > 450 }' "bytes $name"
	done
	paste bytes* | awk '{ n += ($1 == $2) + ($2 == $3) + ($1 == $3) } END { exit n > 600 }'
}

@test "a round gets one box: the same model gives the same bytes, and another is refused, also at once" {
	texts 1 2 3 4 5 6
	mask a 1.txt
	cp a.box first
	mask a 1.txt
	cmp a.box first
	cat ./?.pem >others
	for change in 2.txt "1.txt --weight 2" "1.txt --peers others" "1.txt --base 2.txt"; do
		# shellcheck disable=SC2086 # The words are arguments.
		refuses 65 "a.kit.masks: round 1 of the run default has another box already" mask a $change
	done
	ln -s a.kit link.kit
	refuses 65 "a.kit.masks: round 1" mask link 2.txt
	cmp a.box first
	for i in 1 2 3 4 5 6; do fl-mask --kit b.kit --peers peers --round 1 $i.txt -o $i.box 2>/dev/null & pids+=($!); done
	wait "${pids[@]}" || true
	same "$(find . -name '[1-6].box' | wc -l)" 1
}

@test "a killed fl-mask leaves no box that its journal lacks, and its repeat gives one" {
	texts 1 2
	for call in pwrite64 fdatasync write rename,renameat2; do
		ROUND=$((ROUND + 1))
		rm -f a.box
		run -137 strace -qq -o /dev/null -e "trace=$call" -e "inject=$call:signal=KILL" \
			fl-mask --kit a.kit --peers peers --round $ROUND 1.txt -o a.box
		[[ ! -s .a.box.part ]] || refuses 65 "another box already" mask a 2.txt
		mask a 1.txt
		refuses 65 "another box already" mask a 2.txt
	done
}

@test "a missing box is named, and a repeated, foreign, plain or altered one is refused" {
	texts 1 2 3
	mask_all 1.txt 2.txt 3.txt --base 1.txt
	set -- --base 1.txt a.box b.box
	keeps_output 75 "no box from c; *late box must be destroyed" "$@"
	keeps_output 65 "b.box: the box of b is b.box already" "$@" b.box
	keeps_output 65 "3.txt: not a box" "$@" 3.txt
	keeps_output 65 "a.box: a box from fl-mask, not a model" 3.txt a.box
	keeps_output 65 "2.txt: it is not the base that ./a.box was masked against" --base 2.txt ./?.box
	keeps_output 64 "./a.box: it was masked against a base; give that" ./?.box
	keeps_output 64 "--op median: boxes give only their mean or sum" "$@" c.box --op median
	keeps_output 64 "--weights does not go with boxes" "$@" c.box --weights 1,2,3
	keeps_output 64 "--clip does not go with boxes" "$@" c.box --clip 1
	head -c -1 c.box >short
	keeps_output 65 "short: the box is cut short" "$@" short
	{ head -c -32 c.box && printf %8s '' && tail -c 24 c.box; } >altered
	keeps_output 65 "altered: altered: its words" "$@" altered
	LC_ALL=C sed '1s/ id=b / id=c /' b.box >forged
	keeps_output 65 "forged: altered: the site that it names did not sign it" "$@" forged
	ROUND=9 mask c 3.txt --base 1.txt
	keeps_output 65 "c.box: it was masked with another round than a.box" "$@" c.box
}

@test "peers that are too few, or not all sites of the kit's CA, are refused" {
	texts 1
	fl-keys init other
	fl-keys issue other e -o e.kit
	tar -xOf e.kit cert.pem >e.pem
	refuses 77 "it has 2 sites, and --min-sites is 3" mask a 1.txt --peers <(cat a.pem b.pem)
	refuses 77 "the certificate of this kit is not among them" mask d 1.txt
	refuses 77 "lead shows the certificate of the admin lead" mask a 1.txt --peers <(cat peers lead.pem)
	refuses 77 "e" mask a 1.txt --peers <(cat peers e.pem)
	refuses 65 "b is named twice" mask a 1.txt --peers <(cat a.pem b.pem b.pem)
	refuses 65 "it has 258 certificates" mask a 1.txt --peers <(for _ in {1..86}; do echo "$(<peers)"; done)
	refuses 64 '--weight: *' mask a 1.txt --weight 0.5
	[[ ! -e a.box && ! -e a.kit.masks ]]
	mask a 1.txt --min-sites 2 --peers <(cat a.pem b.pem)
}

@test "ten times the model takes no more memory to mask or to sum" {
	for size in 400K 4M; do
		make-model $size.safetensors w:F32:$size
		for id in a b c; do
			within_memory 14 fl-mask --no-sync --kit $id.kit --peers peers --round "${#size}" $size.safetensors -o $id.box
		done
		within_memory 14 fl-allreduce --no-sync ./?.box -o sum.safetensors
	done
}

@test "boxes and a journal of version 1 keep opening" {
	same "$(fl-allreduce "$DATA"/formats/boxes-1/?.box | xargs)" "1 2"
	cp "$DATA/formats/boxes-1/a.kit.masks" .
	texts 1
	refuses 65 "round 1 of the run default has another box already" mask a 1.txt
}
