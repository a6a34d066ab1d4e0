# fl-allreduce with a base model: deltas, clipping, noise and the optimisers.
load ../common/helpers
load ../common/allreduce

@test "the clipped mean is Flower's" {
	reports {0..6} | fl-allreduce --from - --base "$CLIENTS/global.safetensors" --clip 0.5 -o out.npz
	like_flower out.npz clip_mean_floats
}

@test "clipping leaves a zero or short update alone, and takes no notice of counters" {
	make-model base.safetensors w:F32:2=1,1 n:I64:1=0
	make-model short.safetensors w:F32:2=1.5,1 n:I64:1=200
	make-model long.safetensors w:F32:2=7,9 n:I64:1=400
	set -- --base base.safetensors --clip 5 --explain --fields norm,factor -o out.npz
	same "$(fl-allreduce "$@" {base,short,long}.safetensors | xargs)" \
		'norm=0 factor=1 norm=0.5 factor=1 norm=10 factor=0.5'
	fl-allreduce "$@" base.safetensors long.safetensors
	same "$(values out.npz w) $(values out.npz n)" '2.5 3 200'
	fl-allreduce "$@" base.safetensors
	fl-model diff out.npz base.safetensors
}

@test "an update too large to measure is clipped away" {
	texts '1 -1e308' '1e300 1e308' '3 -1e308'
	same "$(reduced --base 1.txt --clip 10 --op max 2.txt 3.txt)" '3 -1e+308'
}

@test "deltas are reduced, clipped and added to the base" {
	make-model base.safetensors w:F32:2=10,20 n:I64:1=9007199254740993
	make-model a.safetensors w:F32:2=6,8 n:I64:1=2
	make-model b.safetensors w:F32:2=0,-2 n:I64:1=6
	set -- --deltas --base base.safetensors a.safetensors b.safetensors -o out.npz
	fl-allreduce "$@"
	same "$(values out.npz w) $(values out.npz n)" '13 23 9007199254740997'
	fl-allreduce "$@" --op sum --clip 5
	same "$(values out.npz w) $(values out.npz n)" '13 22 9007199254741001'
	fl-allreduce "$@" --optimizer avgm --rate 2
	same "$(values out.npz w) $(values out.npz n)" '16 26 9007199254740997'
}

@test "a base that is not finite, and a result that does not fit, are refused" {
	make-model nan.safetensors w:F16:2=1,nan
	make-model big.safetensors w:F16:2=1,60000
	keeps_output 65 'nan.safetensors: tensor w: element 1 is NaN' --deltas --base nan.safetensors big.safetensors
	keeps_output 65 'nan.safetensors: tensor w: element 1 is NaN' --clip 1 --skip-bad --base nan.safetensors big.safetensors
	keeps_output 65 'nan.safetensors: tensor w: element 1 is NaN' --deltas --op min --base big.safetensors big.safetensors nan.safetensors
	keeps_output 65 'the result: tensor w: element 1 overflows F16' --deltas --base big.safetensors big.safetensors
}

# spread MODEL: the mean and the standard deviation of tensor w, to two places.
spread() {
	fl-model cat "$1" w | awk '{ for (i = 1; i <= NF; i++) { n++; s += $i; q += $i * $i } }
		END { printf "%.2f %.2f", 1 + s / n, sqrt(q / n) }'
}

@test "noise is scaled to the most that one input can move the result" {
	make-model 0.safetensors w:F32:50000=0 v:F32:50000=0 n:I64:1=7
	set -- --base 0.safetensors --clip 0.5 --noise 0.8 0.safetensors 0.safetensors -o out.npz
	fl-allreduce "$@"
	same "$(spread out.npz) $(values out.npz n)" '1.00 0.20 7'
	fl-allreduce "$@" --noise-seed 1 --weights 1,3
	same "$(spread out.npz)" '1.00 0.30'
	fl-allreduce "$@" --noise-seed 1 --op sum
	same "$(spread out.npz)" '1.00 0.40'
	(($(float_values out.npz | sort -u | wc -l) > 99000))
}

@test "noise repeats only with a seed" {
	texts '0 0 0'
	set -- --base 1.txt --clip 1 --noise 1 1.txt
	[[ $(fl-allreduce "$@") != "$(fl-allreduce "$@")" ]]
	[[ $(fl-allreduce "$@" --noise-seed 1) != "$(fl-allreduce "$@" --noise-seed 2)" ]]
	same "$(fl-allreduce "$@" --noise-seed 1)" '-1.6366388732172066 1.663784701272669 -0.10497209708172667'
}

three_steps() {
	local name=$1 step moments=() cohorts=('' '0 1 2 4' '2 4 5 6' '0 2 5')
	cp "$CLIENTS/global.safetensors" 0.safetensors
	for step in 1 2 3; do
		# shellcheck disable=SC2086 # Several words.
		reports ${cohorts[step]} | fl-allreduce --no-sync --from - --optimizer "$@" --plain '' "${moments[@]}" \
			--base $((step - 1)).safetensors --moments-out $step.moments -o $step.safetensors
		like_flower $step.safetensors "fed${name}_step$step"
		moments=(--moments "$step.moments")
	done
	same "$(fl-model info 3.safetensors)" "$(fl-model info 0.safetensors)"
}

@test "three steps of every optimiser are Flower's" {
	three_steps avgm --beta1 0.9
	three_steps adam --tau 1e-9
	three_steps yogi
	three_steps adagrad --tau 1e-9
}

@test "nesterov steps by 1.9 and 2.71, and without momentum gives the bytes of avgm" {
	texts 0 1
	set -- --optimizer nesterov --deltas
	fl-allreduce "$@" --base 1.txt 2.txt --moments-out m -o first.txt
	same "$(<first.txt) $(fl-allreduce "$@" --base first.txt 2.txt --moments m)" '1.9 4.609999999999999'
	make-model --seed 1 base.safetensors w:F32:1000
	make-model --seed 2 a.safetensors w:F32:1000
	set -- --rate 0.7 --base base.safetensors a.safetensors
	fl-allreduce "$@" --optimizer avgm -o avgm.safetensors
	fl-allreduce "$@" --optimizer nesterov --beta1 0 -o nesterov.safetensors
	cmp avgm.safetensors nesterov.safetensors
}

@test "running statistics and counters bypass the optimiser" {
	make-model base.safetensors w:F32:1=1 bn.running_var:F32:1=1 n:I64:1=0
	make-model a.safetensors w:F32:1=0.5 bn.running_var:F32:1=0.5 n:I64:1=3
	set -- --optimizer avgm --rate 4 --base base.safetensors a.safetensors -o out.npz
	fl-allreduce "$@"
	same "$(float_values out.npz | xargs)" '0.5 3 -1'
	fl-allreduce "$@" --plain w
	same "$(float_values out.npz | xargs)" '1 3 0.5' # The variance loses its sign.
	same "$(fl-allreduce "$@" --plain '' --plain '*running_var' --plain 'bm.*' 2>&1)" \
		'fl-allreduce: --plain: no tensor matches "bm.*"'
}

@test "moments are refused with another model, optimiser or set of tensors" {
	make-model --seed 1 0.safetensors w:F32:3 b:F32:1
	make-model --seed 2 a.safetensors w:F32:3 b:F32:1
	fl-allreduce --optimizer adam --base 0.safetensors a.safetensors --moments-out 1.moments -o 1.safetensors
	set -- a.safetensors --moments 1.moments --base
	keeps_output 65 '1.moments: these moments belong to the model with xxh3 *, but 0.safetensors has' "$@" 0.safetensors --optimizer adam
	keeps_output 65 '1.moments: these are moments of adam, not of yogi' "$@" 1.safetensors --optimizer yogi
	keeps_output 65 '1.moments: tensor m.b is not in' "$@" 1.safetensors --optimizer adam --plain b
	keeps_output 65 'a.safetensors: not a moments file' "$@" 1.safetensors --optimizer adam --moments a.safetensors
}

# The sample is one step of avgm from 0 to 4 and 8.
@test "moments of version 1 open, and a newer version is refused by name" {
	texts '4 8'
	set -- --optimizer avgm --beta1 0.5 --base 1.txt 1.txt --moments
	same "$(fl-allreduce "$@" "$DATA/formats/avgm-1.moments")" '6 12'
	LC_ALL=C sed 's/"flpipe_moments":"1"/"flpipe_moments":"2"/' "$DATA/formats/avgm-1.moments" >newer
	keeps_output 65 'newer: moments of version 2, but this flpipe reads up to 1' "$@" newer
}

@test "damaged moments are refused" {
	texts '4 8'
	set -- --optimizer avgm --base 1.txt 1.txt --moments damaged
	LC_ALL=C sed 's/"step":"1"/"step":"x"/' "$DATA/formats/avgm-1.moments" >damaged
	keeps_output 65 'damaged: its optimizer, step or model_xxh3 is missing or damaged' "$@"
	{ head -c -2 "$DATA/formats/avgm-1.moments" && printf '\377\177'; } >damaged
	keeps_output 65 'damaged: tensor m.- has a value that is not finite' "$@"
}

@test "a step cannot overwrite its own inputs" {
	texts 1 2
	ln -s 1.txt link.txt
	fl-allreduce --optimizer avgm --base 1.txt 2.txt --moments-out m -o 3.txt
	refuses 64 'link.txt is an input too' fl-allreduce --deltas --base 1.txt 2.txt -o link.txt
	refuses 64 './2.txt is an input too' fl-allreduce --optimizer avgm --base 1.txt 2.txt -o ./2.txt
	refuses 64 'm is an input too' fl-allreduce --optimizer avgm --base 3.txt 2.txt --moments m --moments-out m
	refuses 64 'cannot both go there' fl-allreduce --optimizer avgm --base 1.txt 2.txt --moments-out x -o ./x
	same "$(cat 1.txt 2.txt | xargs)" '1 2'
}

@test "killed between the moments and the model, the command can be repeated" {
	texts 1 2
	set -- fl-allreduce --optimizer yogi --base 1.txt 2.txt
	"$@" --moments-out wanted.moments -o wanted.txt
	run ! strace -f -o /dev/null -e trace=/rename -e inject=/rename:signal=KILL:when=2 "$@" --moments-out m -o out.txt
	cmp m wanted.moments
	[[ ! -e out.txt ]]
	"$@" --moments-out m -o out.txt
	cmp out.txt wanted.txt
	same "$(listing)" '1.txt 2.txt m out.txt wanted.moments wanted.txt'
}

@test "an option without the one that it needs is refused" {
	texts 1
	keeps_output 64 '--clip needs --base' --clip 1 1.txt
	keeps_output 64 '--deltas needs --base' --deltas 1.txt
	keeps_output 64 '--noise needs --clip' --noise 1 --base 1.txt 1.txt
	keeps_output 64 '--noise does not go with --op krum' --op krum --clip 1 --noise 1 --base 1.txt 1.txt
	keeps_output 64 '--rate needs --optimizer' --rate 1 1.txt
	keeps_output 64 '--moments-out needs --optimizer' --moments-out m 1.txt
	keeps_output 64 '--tau does not go with --optimizer avgm' --optimizer avgm --tau 1 --base 1.txt 1.txt
}
