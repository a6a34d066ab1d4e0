# The rules of fl-allreduce, and what they make of awkward inputs.
load ../common/helpers
load ../common/allreduce

@test "the robust rules give Flower's results" {
	local result options
	reports {0..6} >list
	while read -r result options; do
		# shellcheck disable=SC2086 # Several words.
		fl-allreduce --no-sync --from list $options -o "$result.safetensors"
		like_flower "$result.safetensors" "$result"
	done <<-'END'
		median --op median
		trimmed --op trimmed
		krum_floats --op krum --hostile 1
		multikrum_floats --op krum --hostile 1 --keep 3
		bulyan_floats --op bulyan --hostile 1
	END
	fl-model diff krum_floats.safetensors "$CLIENTS/client00.safetensors"
	for result in median trimmed; do
		same "$(values $result.safetensors bn.num_batches_tracked)" \
			"$(printf %.0f "$(values "$CLIENTS/expected/$result.npz" bn.num_batches_tracked)")"
	done
}

@test "sum, min, max and the bitwise rules are exact" {
	make-model a.npy -- -:I64:2=9007199254740993,-6
	make-model b.npy -- -:I64:2=9007199254740994,3
	same "$(reduced --op sum a.npy b.npy)" '18014398509481987 -3'
	same "$(reduced --op min a.npy b.npy)" '9007199254740993 -6'
	same "$(reduced --op max a.npy b.npy)" '9007199254740994 3'
	same "$(reduced --op and a.npy b.npy)" '9007199254740992 2'
	same "$(reduced --op or a.npy b.npy)" '9007199254740995 -5'
	same "$(reduced --op xor a.npy b.npy)" '3 -7'
}

@test "a sum that overflows and a bitwise rule on floats are refused" {
	make-model a.safetensors n:I8:2=1,100 w:F16:1=60000
	keeps_output 65 'the result: tensor n: element 1 overflows I8' --op sum a.safetensors a.safetensors
	keeps_output 65 'the result: tensor w: element 0 overflows F16' --op sum --only w a.safetensors a.safetensors
	keeps_output 65 'a.safetensors: tensor w: the rule "xor" is for integers, not F16' --op xor a.safetensors
}

@test "sum, min and max pass NaN and Inf on" {
	texts 'nan inf 1' '1 1 -inf'
	same "$(reduced --op sum 1.txt 2.txt)" 'nan inf -inf'
	same "$(reduced --op min --skip-bad 1.txt 2.txt)" 'nan 1 -inf'
	same "$(reduced --op max 2.txt 1.txt)" 'nan inf 1'
}

@test "a rule that has no use for --weights says so" {
	texts 1 2
	run --separate-stderr fl-allreduce --op sum --weights 5,7 1.txt 2.txt
	same "$status $output $stderr" '0 3 fl-allreduce: --weights: --op sum does not use them'
}

@test "a counter above 2^53 keeps every bit" {
	local op
	make-model a.safetensors n:I64:2=9007199254740993,9223372036854775807
	make-model b.safetensors n:I64:2=9007199254740993,9223372036854775803
	same "$(reduced --weights 0.1,0.3 a.safetensors b.safetensors)" '9007199254740993 9223372036854775804'
	for op in median trimmed; do
		same "$(reduced --op $op a.safetensors b.safetensors)" '9007199254740993 9223372036854775805'
	done
}

@test "small integers do not wrap under large weights, and ties go to even" {
	make-model a.safetensors n:I8:4=127,-128,0,1
	make-model b.safetensors n:I8:4=127,-128,1,2
	same "$(reduced --weights 20000,20000 a.safetensors b.safetensors)" '127 -128 0 2'
}

@test "F16 with large weights stays finite" {
	make-model a.safetensors w:F16:2=2,65504
	fl-allreduce --weights 20000,20000 a.safetensors a.safetensors | cmp - a.safetensors
}

@test "floats are added in double" {
	make-model big.safetensors w:F32:1=1e9
	make-model one.safetensors w:F32:1=3
	make-model less.safetensors w:F32:1=-1e9
	same "$(reduced big.safetensors one.safetensors less.safetensors)" 1
}

@test "tied and transposed weights reduce by their values, and tied ones count twice in a norm" {
	make-model --seed 1 tied.safetensors {emb,head}.weight:F32:4x3
	make-model --seed 1 noncontiguous.safetensors transposed:F32:3x4 {slice,expanded}:F32:3x2 channels_last:F32:1x2x3x4
	for name in tied noncontiguous; do
		fl-model convert "$DATA/models/$name.pt" plain.safetensors
		fl-allreduce plain.safetensors $name.safetensors -o wanted.safetensors
		fl-allreduce "$DATA/models/$name.pt" $name.safetensors -o got.pt
		fl-model diff got.pt wanted.safetensors
		same "$(fl-allreduce --explain --fields norm "$DATA/models/$name.pt")" \
			"$(fl-allreduce --explain --fields norm plain.safetensors)"
	done
}

@test "norms and distances span every block of every tensor" {
	make-model a.safetensors w:F32:359991=1 v:BF16:9=1
	make-model b.safetensors w:F32:359991=3 v:BF16:9=-1
	same "$(fl-allreduce --op krum --explain --fields norm,score --base a.safetensors ./?.safetensors | xargs)" \
		'norm=0 score=1440000 norm=1200 score=1440000'
}

@test "Krum compares every pair among many inputs" {
	texts {1..30}
	same "$(fl-allreduce --op krum --explain --fields score {1..30}.txt | sed -n '1p; 15p; 30p' | xargs)" \
		'score=7714 score=2030 score=7714'
}

@test "trimmed drops the floor of the product, as a double" {
	texts {1..100}
	echo 1e6 | tee {72..100}.txt >/dev/null
	same "$(reduced --op trimmed --trim 0.3 ./*.txt)" 50.5
	same "$(reduced --op trimmed --trim 0.29 ./*.txt | cut -d. -f1)" 22776
}

@test "Krum never chooses a NaN client" {
	texts 'nan 0' '1 1' '1 2' '1 4' '9 9'
	keeps_output 65 '1.txt: element 0 is NaN' --op krum ./?.txt
	keeps_output 65 '1.txt: element 0 is NaN' --op bulyan ./?.txt
	run --separate-stderr fl-allreduce --op krum --skip-bad ./?.txt
	same "$status $output" '0 1 2'
}

@test "Krum tells close models apart, and takes no notice of counters" {
	make-model a.safetensors w:F32:4=16777216 n:I64:1=1
	make-model b.safetensors w:F32:4=16777222 n:I64:1=900000
	make-model c.safetensors w:F32:4=16777224 n:I64:1=2
	same "$(fl-allreduce --op krum --explain --fields score,used ./?.safetensors | xargs)" \
		'score=144 used=no score=16 used=yes score=16 used=no'
}

@test "Krum's winner comes out unchanged, whatever its weight" {
	texts 0.1 0.1 7
	same "$(fl-allreduce --op krum --weights 3,1,1 ./?.txt)" 0.1
	same "$(fl-allreduce --op krum --weights 0,1,1 ./?.txt)" 0.1
}

@test "too few inputs for a rule are refused, or warned of" {
	texts 1 2 3 4
	keeps_output 64 '--op bulyan: * needs 7 inputs, and has 4' --op bulyan --hostile 1 ./?.txt
	keeps_output 75 '--op krum: * needs 2 inputs, and has 1' --op krum --keep 2 --from - <<<model=1.txt
	matches "$(fl-allreduce --op krum --hostile 1 ./?.txt 2>&1)" '*only among 5 inputs or more, and has 4*'
}

@test "--only reduces some tensors, and copies the rest from the base or else the first" {
	make-model a.safetensors head.w:F32:1=1 head.b:F32:1=1 body:F32:1=10
	make-model b.safetensors head.w:F32:1=3 head.b:F32:1=5 body:F32:1=nan
	make-model base.safetensors head.w:F32:1=0 head.b:F32:1=0 body:F32:1=7
	fl-allreduce --only 'head.*' a.safetensors b.safetensors -o out.npz
	same "$(float_values out.npz | xargs)" '10 3 2'
	keeps_output 64 '--only: no tensor matches "tail"' --only head.w --only tail a.safetensors
	fl-allreduce --only head.w --base base.safetensors a.safetensors b.safetensors -o out.npz
	same "$(float_values out.npz | xargs)" '7 0 2'
}

@test "--skip-bad names each bad input, and gives the bytes of the good ones alone" {
	make-model misfit.safetensors w:F32:7
	make-model nan.safetensors w:F32:50000=1,nan
	make-model --seed 1 a.safetensors w:F32:50000
	make-model --seed 2 b.npz w:F32:50000
	cp b.npz flipped.npz
	printf '\001' | dd of=flipped.npz bs=1 seek=9000 conv=notrunc status=none
	run --separate-stderr fl-allreduce --skip-bad --weights 9,9,1,9,2,9 --summary -o out \
		misfit.safetensors absent a.safetensors nan.safetensors b.npz flipped.npz
	matches "$status $output" '0 model=out weight=3 *'
	matches "$stderr" '*misfit*shape*skipping it*absent: No such*flipped.npz*CRC*nan.*is NaN; skipping*'
	same "${#stderr_lines[@]}" 4
	fl-allreduce --weights 1,2 a.safetensors b.npz | cmp - out
}

@test "fewer good inputs than the quorum is status 75, and writes nothing" {
	texts 1 nan 3
	run --separate-stderr fl-allreduce --skip-bad --quorum 3 ./?.txt -o out.txt
	same "$status ${stderr_lines[1]}" '75 fl-allreduce: 2 of 3 inputs are usable, short of the quorum of 3'
	run -75 fl-allreduce --skip-bad 2.txt absent -o out.txt
	same "$(listing)" '1.txt 2.txt 3.txt'
	run -0 fl-allreduce --skip-bad --quorum 2 ./?.txt -o out.txt
	same "$(<out.txt)" 2
}

@test "--explain says who was used and why not, with or without writing the model" {
	texts '3 4' '3 5' '30 40' 'inf 0'
	printf 'id=%s model=%s.txt samples=%s\n' a 1 10 b 2 20 c 3 30 d 4 40 >list
	run -0 --separate-stderr fl-allreduce --op krum --skip-bad --explain --from list
	same "${lines[0]}" 'id=a model=1.txt weight=10 norm=5 score=1 used=yes'
	same "${lines[2]}" 'id=c model=3.txt weight=30 norm=50 score=1954 used=no why="not chosen"'
	same "${lines[3]}" 'id=d model=4.txt weight=40 used=no why="4.txt: element 0 is infinite"'
	same "$stderr" 'fl-allreduce: 4.txt: element 0 is infinite; skipping client d'
	same "$(fl-allreduce --op krum --skip-bad --explain --from list -o out.txt)" "$output"
	same "$(<out.txt)" '3 4'
}
