# fl-allreduce on files: inputs, outputs, refusals and scale.
load ../common/helpers
load ../common/allreduce

@test "the weighted mean is Flower's, and the counter stays an int64" {
	fl-allreduce "$CLIENTS"/client0?.safetensors --weights 100,134,216,297,819,367,116 -o mean.safetensors
	like_flower mean.safetensors mean
	same "$(fl-model info mean.safetensors)" "$(fl-model info "$CLIENTS/global.safetensors")"
	same "$(values mean.safetensors bn.num_batches_tracked)" \
		"$(printf %.0f "$(values "$CLIENTS/expected/mean.npz" bn.num_batches_tracked)")"
	run ! like_flower mean.safetensors mean_unweighted
}

@test "records give the same bytes as files, in whatever order they come" {
	fl-allreduce "$CLIENTS"/client0?.safetensors --weights 100,134,216,297,819,367,116 >files
	reports 4 2 6 0 5 1 3 | fl-allreduce --from - | cmp - files
	reports 6 5 4 3 2 1 0 | fl-allreduce --from - | cmp - files
	reports {0..6} | fl-allreduce --from - --unweighted -o equal.safetensors
	like_flower equal.safetensors mean_unweighted
}

@test "weight beats samples, tables are read, and failed clients are left out" {
	texts 0 8
	printf 'Client_ID;num_examples;Weight;Model;Status\na;7;0,5;1.txt;ok\nb;7;1,5;2.txt;\nc;7;9;;failed\n' >list.csv
	same "$(fl-allreduce --from list.csv)" 6
}

@test "the manual's first example works" {
	texts '1 2' '3 4' '500 -9'
	same "$(fl-allreduce --weights 1,3 1.txt 2.txt)" '2.5 3.5'
	same "$(fl-allreduce --op median 1.txt 2.txt 3.txt)" '3 2'
}

@test "formats and pipes mix, and the output follows its name or else the first input" {
	make-model a.npz w:F32:2=1,2
	make-model b.safetensors w:F32:2=3,4
	make-model c.pt w:F32:2=5,9
	fl-allreduce a.npz <(cat b.safetensors) - <c.pt >result
	matches "$(fl-model info --summary result)" '*format=npz*'
	same "$(values result)" '3 5'
	fl-allreduce a.npz b.safetensors c.pt -o folder/
	fl-model diff result folder
	refuses 64 'standard input can be read only once' fl-allreduce - - <a.npz
}

@test "raw files need their type" {
	printf '\001\000\377\177' >a.raw
	printf '\003\000\377\177' >b.raw
	same "$(reduced --dtype int16 a.raw b.raw)" '2 32767'
	run ! fl-allreduce a.raw b.raw -o out.raw
}

@test "tensors match by name, in any order and at any alignment" {
	local header='{"b":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},"a":{"dtype":"F32","shape":[1],"data_offsets":[1,5]}}'
	printf "\\$(printf %o ${#header})\\0\\0\\0\\0\\0\\0\\0%s\\012\\0\\0\\100\\100" "$header" >odd.safetensors
	make-model even.safetensors a:F32:1=1 b:U8:1=20
	fl-allreduce odd.safetensors even.safetensors -o out.safetensors
	same "$(values out.safetensors a) $(values out.safetensors b)" '2 15'
}

@test "the bytes are the same for every -j, and with vector code on or off" {
	local i options
	for i in {0..7}; do
		make-model --seed "$i" "$i.safetensors" a:F32:70001 b:BF16:40003 c:F16:999 d:F64:9001 e:F8_E4M3:77 f:I32:5 g:F32:0 \
			small{1..30}:F32:33
	done
	while read -ra options; do
		fl-allreduce "${options[@]}" -j1 [1-7].safetensors >wanted
		fl-allreduce "${options[@]}" -j5 [1-7].safetensors | cmp - wanted
		FL_NO_SIMD=1 fl-allreduce "${options[@]}" -j2 [1-7].safetensors | cmp - wanted
	done <<-'END'
		--weights 1,0.1,3,4,5.5,6,700
		--op sum
		--op trimmed
		--op bulyan --hostile 1
		--base 0.safetensors --clip 284 --weights 1,0.1,3,4,5.5,6,700
		--base 0.safetensors --clip 1 --deltas
		--op krum --keep 3 --base 0.safetensors --clip 1
		--base 0.safetensors --clip 9 --noise 0.1 --noise-seed 1 --optimizer adam
	END
	set -- --op krum --explain --base 0.safetensors --clip 284
	fl-allreduce "$@" -j1 [1-7].safetensors >wanted
	matches "$(<wanted)" "*factor=0.9*"
	matches "$(<wanted)" "*factor=1 *"
	FL_NO_SIMD=1 fl-allreduce "$@" -j3 [1-7].safetensors | cmp - wanted
}

@test "every block of a long tensor lands in its place" {
	seq 300003 >a.txt
	seq 3 300005 >b.txt
	fl-allreduce -j3 a.txt b.txt | cmp - <(seq 2 300004)
}

@test "a missing, empty or truncated model is refused by name" {
	make-model a.safetensors w:F32:100
	: >empty.safetensors
	head -c -1 a.safetensors >short.safetensors
	keeps_output 66 'absent.safetensors: No such file' a.safetensors absent.safetensors
	keeps_output 65 'empty.safetensors: *empty' a.safetensors empty.safetensors
	keeps_output 65 'short.safetensors: *truncated' a.safetensors short.safetensors
}

@test "tensors that differ in name, shape or type are refused" {
	make-model a.safetensors w:F32:3 b:F32:1
	make-model name.safetensors w:F32:3
	make-model shape.safetensors w:F32:1 b:F32:1
	make-model type.safetensors w:I32:3 b:F32:1
	keeps_output 65 'name.safetensors: tensor b is missing' a.safetensors name.safetensors
	keeps_output 65 'shape.safetensors: tensor w has shape \[1\], but \[3\] in a.' a.safetensors shape.safetensors
	keeps_output 65 'type.safetensors: tensor w has type I32, but F32' a.safetensors type.safetensors
	keeps_output 65 'a.safetensors: tensor w has type F32' a.safetensors --base type.safetensors
}

@test "NaN and Inf are refused by file, tensor and element" {
	make-model a.safetensors w:F32:3
	make-model nan.safetensors w:F32:3=1,2,nan
	make-model inf.safetensors w:F32:3=1,-inf,3
	keeps_output 65 'nan.safetensors: tensor w: element 2 is NaN' a.safetensors nan.safetensors --weights 1,0
	keeps_output 65 'inf.safetensors: tensor w: element 1 is infinite' --op median a.safetensors inf.safetensors a.safetensors
	seq 150000 >a.txt
	sed '70000s/.*/nan/; 90000s/.*/inf/' a.txt >b.txt
	keeps_output 65 'b.txt: element 69999 is NaN' -j4 a.txt b.txt
}

@test "bad weights are refused" {
	texts 1 2
	keeps_output 64 '--weights: -1 is less than 0' --weights 1,-1 1.txt 2.txt
	keeps_output 64 '--weights: all weights are zero' --weights 0,0 1.txt 2.txt
	keeps_output 64 '--weights: "nan" is not a number' --weights 1,nan 1.txt 2.txt
	keeps_output 64 '--weights: 3 given, for 2 inputs' --weights 1,2,3 1.txt 2.txt
	keeps_output 65 'standard input:1: weight: -2 is negative' --from - <<<'model=1.txt weight=-2'
	keeps_output 65 'standard input:1: samples: "abc" is not a number' --from - <<<'model=1.txt samples=abc'
	keeps_output 65 '1.txt to 2.txt: all weights are zero' --from - <<<$'model=1.txt samples=0\nmodel=2.txt samples=0'
}

@test "a list of records that is empty, cut short, repeated or partly weighted is refused" {
	texts 1 2
	keeps_output 75 'standard input: no models to reduce' --from - </dev/null
	keeps_output 65 'only 1 of 2 records came' --from - <<<'id=a model=1.txt of=2'
	keeps_output 65 'only 1 of 2 records came' --from - <<<$'id=a model=1.txt of=2\nid=b model=2.txt'
	keeps_output 65 'id a is repeated' --from - <<<$'id=a model=1.txt\nid=a model=2.txt'
	keeps_output 65 'a has a weight or samples, but b has neither' --from - <<<$'id=a model=1.txt samples=1\nid=b model=2.txt'
	keeps_output 65 'standard input:1: client a has no model=' --from - <<<'id=a samples=1'
}

@test "a record with a damaged key is refused" {
	texts 1
	keeps_output 65 'input:1: xxh3: "12" is not 16 hexadecimal digits' --from - <<<'model=1.txt xxh3=12'
	keeps_output 65 'input:1: of: "1.5" is not a whole number' --from - <<<'model=1.txt of=1.5'
	keeps_output 65 'input:1: status: "done" is not ok' --from - <<<'model=1.txt status=done'
	keeps_output 65 'input:1: the record has no model=' --from - <<<'samples=1'
}

@test "two clients that name one model are warned of" {
	texts 0 3
	run -0 --separate-stderr fl-allreduce --from - <<<$'id=c model=2.txt\nid=b model=1.txt\nid=a model=2.txt'
	same "$output" 2
	same "$stderr" 'fl-allreduce: 2.txt: both a and c name this model, so it counts for each'
}

@test "summaries feed a second reduction, which checks their checksums" {
	texts 1 4 9
	fl-allreduce --weights 1,2 1.txt 2.txt --summary -o east.npy >regions
	fl-allreduce 3.txt --summary -o west.npy >>regions
	same "$(head -n1 regions)" "model=east.npy weight=3 $(fl-model info --summary --fields xxh3 east.npy)"
	same "$(reduced --from regions)" 4.5
	fl-allreduce 2.txt -o west.npy
	keeps_output 65 'west.npy: its xxh3 is *, but its record says' --from regions
}

@test "options that are unknown or do not go together are refused" {
	texts 1
	keeps_output 64 "unrecognized option '--average'" --average 1.txt
	keeps_output 64 '--op: "mode" is not one of mean, sum, ' --op mode 1.txt
	keeps_output 64 'no inputs'
	keeps_output 64 '1.txt: files do not go with --from' --from - 1.txt
	keeps_output 64 '--trim does not go with --op mean' --trim 0.1 1.txt
	keeps_output 64 '--trim: "0.5" is not a number from 0 to under 0.5' --op trimmed --trim 0.5 1.txt
	keeps_output 64 '--clip: "0" is not a number above 0' --clip 0 1.txt
	keeps_output 64 '--noise-seed: "x" is not a whole number' --noise-seed x 1.txt
	keeps_output 64 '--dtype: "F7" is not a type' --dtype F7 1.txt
	keeps_output 64 '--weights does not go with --unweighted' --weights 1 --unweighted 1.txt
	keeps_output 64 '--summary does not go with --explain' --summary --explain 1.txt
	keeps_output 64 "the model's format follows -o" --format csv 1.txt
	keeps_output 64 '--fields: *' --summary --fields norm 1.txt
	keeps_output 64 '--optimizer with --op sum needs --deltas' --op sum --optimizer avgm --base 1.txt 1.txt
	refuses 66 'absent: No such' fl-allreduce --explain --format csv absent
	refuses 64 '--summary prints on standard output' fl-allreduce --summary 1.txt
}

@test "a full disk leaves the earlier output" {
	needs_namespaces
	make-model a.safetensors w:F32:100K
	run -0 --separate-stderr on_small_disk 64k '
		echo earlier >disk/out.safetensors
		fl-allreduce a.safetensors -o disk/out.safetensors || echo $?
		ls -A disk; cat disk/out.safetensors'
	same "$output" $'74\nout.safetensors\nearlier'
	same "$stderr" 'fl-allreduce: disk/out.safetensors: No space left on device'
}

@test "a failed write to standard output is reported" {
	texts 1
	refuses 74 'standard output: No space left' sh -c 'fl-allreduce 1.txt >/dev/full'
}

# The command has opened the first input by the time that it opens the pipe.
@test "an input that changes while it is read is refused" {
	make-model a.safetensors w:F32:1000
	cp a.safetensors b.safetensors
	mkfifo pipe
	spawn sh -c 'exec >pipe; printf 0 | dd of=a.safetensors bs=1 seek=2000 conv=notrunc status=none; cat b.safetensors'
	keeps_output 65 'a.safetensors: it changed while it was being read' a.safetensors pipe
}

@test "memory does not grow with the model" {
	truncate -s 48M zeros.raw
	within_memory 32 fl-allreduce --no-sync --dtype F32 --op krum zeros.raw zeros.raw zeros.raw -o out.raw
	cmp zeros.raw out.raw
}

@test "long work shows progress on a terminal, and only there" {
	truncate -s 1M zeros.raw
	local slowly='strace -f -o /dev/null -e trace=pread64 -e inject=pread64:delay_exit=40000'
	local command="ASAN_OPTIONS=detect_leaks=0 $slowly fl-allreduce -j1 --dtype F32 zeros.raw zeros.raw -o out.raw"
	matches "$(TERM=xterm script -qec "$command" /dev/null </dev/null)" '*fl-allreduce: \[#*% reducing*'
	same "$(sh -c "$command" 2>&1)" ''
}

@test "an option that has no effect is named" {
	make-model a.npy a:F32:1=2
	same "$(fl-allreduce --dtype F16 a.npy -o out.txt 2>&1)" \
		"fl-allreduce: --dtype: it is for raw and text inputs, and casts nothing"
	matches "$(fl-allreduce --op trimmed a.npy a.npy a.npy a.npy -o out.txt 2>&1)" "*trims nothing from 4 inputs*"
	same "$(fl-allreduce --dtype F32 --op trimmed --trim 0.25 a.npy a.npy a.npy a.npy -o out.txt 2>&1)" ""
}

@test "a live trim without effect is named" {
	texts 5
	run -0 --separate-stderr fl-serve -- fl-allreduce --live --rank 0 --size 1 --op trimmed 1.txt
	same "$output" 5
	matches "$stderr" '*fl-allreduce: --trim 0.2: that trims nothing from 1 inputs*'
}

@test "a record's status may be in any letter case, as for fl-feedback" {
	echo 3 >a.txt
	same "$(printf 'model=%s status=%s\n' a.txt OK b.txt Failed | fl-allreduce --from -)" 3
}
