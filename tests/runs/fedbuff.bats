#!/usr/bin/env bats
# Asynchronous rounds on one machine. a, b and c add 1, 10 and 100 to the model that they are given.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

FEDBUFF=(--workflow fedbuff --simulate -k 3)

# durations SECONDS...: register a, b, c and so on with these.
durations() {
	local ids=({a..z}) seconds i=0
	for seconds; do echo "id=${ids[i++]} duration=$seconds"; done | fl-register
}

buffer() { "${RUN[@]}" "${FEDBUFF[@]}" "$@" -- ./train; }
arrivals() { fl-status --reports --fields round,id,status,staleness --format csv | tail -n +2 | xargs; }
stored() { find out/.models -name '*.txt' | wc -l; }

@test "an update counts against its own base, less the more stale it is" {
	durations 2 3 7
	buffer --buffer 1 --rounds 3
	same "$(arrivals)" "1,a,ok,0 2,b,ok,1 3,a,ok,1"
	# 1 + 10 / sqrt(2) + 1 / sqrt(2)
	same "$(<out/last.txt) $(fl-status --rounds --fields closed,clock | tail -n 1)" "8.778174593052023 closed=4 clock=4"
}

@test "a buffer of all clients is fedavg, with weights, clipping and an optimiser" {
	durations 3 2 1
	trainer <<<'n=$(echo "$FL_ID" | tr abc 125)
		awk "BEGIN { printf \"%.17g\", $value / 2 + $n * 9 }" >"$FL_OUTPUT"; echo "samples=$n"; exit'
	set -- --rounds 4 --clip 30 --optimizer nesterov
	buffer --buffer 3 "$@"
	train --out plain "$@"
	same "$(printf %.10f "$(<out/last.txt)")" "$(printf %.10f "$(<plain/last.txt)")"
	same "$(fl-status --rounds --run fedbuff --fields ok,staleness | uniq)" "ok=3 staleness=0"
}

@test "a stale trainer that returns its input adds 0, and a stale update is clipped by its own size" {
	durations 2 5
	trainer <<<'[ "$FL_ID" = a ] || [ -e adds ] || { cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1; exit; }'
	buffer --buffer 1 --rounds 3
	same "$(arrivals) $(<out/last.txt)" "1,a,ok,0 2,a,ok,0 3,b,ok,2 2"
	touch adds
	buffer --buffer 1 --rounds 3 --clip 3 --run clipped
	same "$(printf %.4f "$(<out/last.txt)")" 3.7321
}

@test "running statistics take the mean of stale updates, and a mask stays" {
	durations 2 5
	make-model zero.npz w:F32:2=0,-inf bn.running_var:F32:1=1
	make-model a.npz w:F32:2=1,-inf bn.running_var:F32:1=2
	make-model b.npz w:F32:2=3,-inf bn.running_var:F32:1=8
	trainer <<<'cp "$FL_ID.npz" "$FL_OUTPUT"; echo samples=1; exit'
	fl-run "${FEDBUFF[@]}" --buffer 1 --rounds 3 --model zero.npz --out out -- ./train
	same "$(fl-model cat out/last.npz bn.running_var | xargs) $(fl-model cat out/last.npz w | xargs)" "8 2.732051 -inf"
}

@test "a frozen client is late once it is too stale, and the store stays bounded" {
	durations 1 1.5 1e6
	trainer <<<'find out/.models -name "*.txt" | wc -l >>sizes'
	buffer --buffer 1 --max-staleness 3 --rounds 40
	same "$(fl-status --reports --fields id,status | grep -c 'id=c status=late') $(outcome 4 c)" \
		"10 late: its model became too stale"
	(($(sort -n sizes | tail -n 1) <= 6 && $(stored) <= 4))
}

@test "a simulation gives the same bytes with any -j, in two parts, and after any kill" {
	[[ -z ${FL_SANITIZED-} ]] || export ASAN_OPTIONS=detect_leaks=0 # The leak checker fails under strace.
	strace -qq -o /dev/null true || skip "needs ptrace"
	durations 2 3 7 4 5
	trainer <<<'echo x | cat - "$FL_KEPT"/n >"$FL_KEEP/n" 2>/dev/null; value="$value / $(wc -l <"$FL_KEEP/n")"
		report="loss=$FL_ROUND work=0.$((FL_STEPS % 9 + 1))"'
	cp fl.state fresh.state
	set -- --buffer 2 --max-staleness 1 --optimizer adagrad --set policy=oort --task-time 4
	buffer "$@" --rounds 4
	mv out/last.txt wanted.txt
	arrivals >wanted
	grep -q late wanted
	again() {
		cmp out/last.txt wanted.txt
		same "$(arrivals)" "$(<wanted)"
	}
	rm -r out fl.state* && cp fresh.state fl.state
	buffer "$@" --rounds 2 -j 3
	buffer "$@" --rounds 4 -j 2
	again
	rm -r out fl.state* && cp fresh.state fl.state
	kill_at_every_step "${FEDBUFF[@]}" "$@" --rounds 4
	again
}

@test "Oort draws singly from many clients, with a step for every k arrivals" {
	seq 200 | awk '{ print "id=" $1, "samples=100 duration=" 1 + $1 % 7 }' | fl-register
	trainer <<<'report=loss=1'
	buffer -k 10 --buffer 5 --rounds 20 --set policy=oort
	(($(fl-status --reports --fields id | sort -u | wc -l) > 30))
	same "$(fl-status --rounds --fields step | grep -c .) $(grep -c -m 1 'pool=exploit' fl.state)" "10 1"
}

@test "a client that fails sits out the round, and a run that cannot fill its buffer says who failed" {
	trainer <<<'[ "$FL_ID" != b ] || [ -e mended ] || exit 1'
	set -- --workflow fedbuff --sites a,b,c --buffer 3 --rounds 1
	run -75 train "$@"
	same "${lines[1]}" 'fl-run: round 1: 2 ok of the 3 needed; failed: b; no other client is eligible'
	touch mended
	train "$@"
	same "$(sort calls | cut -d ' ' -f 3 | xargs) $(<out/last.txt)" "a b b c 37"
}

@test "a broken trainer is not tried on every client" {
	seq 500 | sed 's/^/id=/' | fl-register
	run -75 "${RUN[@]}" --workflow fedbuff -k 1 --rounds 1 -- false
	matches "${lines[-1]}" '*0 ok of the 1 needed; failed: *; too many tasks have failed'
	same "${#lines[@]}" 41
}

@test "--deadline bounds each task, and one that drops out may come again" {
	durations 4 100
	fl-register id=c duration=3 available=0-2,5-99
	buffer --buffer 2 --deadline 6 --rounds 1
	same "$(arrivals) $(fl-status --rounds --fields closed)" "1,a,ok,0 1,b,late, 1,c,ok,0 closed=9"
}

@test "a removed client's task and update are dropped, and erasing it brings no old task back" {
	durations 1 1.7 9
	buffer --buffer 1 --rounds 4
	fl-state erase b >/dev/null
	fl-register --remove c
	: >calls
	buffer --buffer 1 --rounds 6
	same "$(called) $(exits 1 grep -cw id=b fl.state)" "a/a 0"
	same "$(outcome 5 c)" "failed: the client was removed"
	run -0 grep -o '^@=chosen .*' fl.state
	same "$(grep -o 'task=.*' <<<"$output" | sort | uniq -d)" ""
}

@test "a lost base is taken from a saved round, or its task is given up" {
	durations 1 1.7 9
	set -- --buffer 1 --max-staleness 99
	buffer "$@" --rounds 8 --run whole --out whole
	buffer "$@" --rounds 4 --save-every 1
	rm -r out/.models
	same "$(buffer "$@" --rounds 8 2>&1) $(<out/last.txt)" " $(<whole/last.txt)"
	rm -r out/.models
	matches "$(buffer "$@" --rounds 9 2>&1)" '*round 9: the work of ? is lost, so another task takes its place*'
}

@test "hooks steer each task by the round that it began in, and score each model" {
	durations 2 5
	trainer <<<'report=given=$FL_PARAM_n'
	buffer --buffer 1 --rounds 9 --before 'echo "n=$FL_ROUND"' --best max --metric global_v --patience 1 \
		--after 'echo "v=$((FL_ROUND < 4 ? FL_ROUND : 0))"'
	same "$(fl-status --reports --fields given | xargs)" "given=1 given=2 given=1 given=3"
	[[ -e out/best.txt ]]
}

@test "fedbuff refuses what it cannot do, by name" {
	local option
	durations 1 2
	for option in '--fastest 1' '--overcommit 2' '--noise 1 --clip 1' '--op median' '--quorum 1' \
		'--best max' '--reduce cat' --secure; do
		# shellcheck disable=SC2086 # An option and its value.
		refuses 64 "${option%% *} " buffer --rounds 1 $option
		matches "$stderr" "*--workflow*fedbuff*"
	done
	refuses 64 '--buffer: 3 updates take as many clients, and there are 2' buffer --rounds 1 --buffer 3
	refuses 64 '--buffer: 4 updates take as many clients, and there are 3' train --workflow fedbuff --buffer 4
	refuses 64 '-k: the workflow fedbuff takes at most 10000' buffer --rounds 1 -k 10001
	refuses 64 'the workflow fedbuff needs -k or --sites' "${RUN[@]}" --workflow fedbuff --rounds 1 -- ./train
	refuses 64 '--buffer needs --workflow fedbuff, not fedavg' train --buffer 1
	[[ ! -e calls ]]
}

# The sample has done 2 rounds, and has tasks in flight on two older models.
@test "a stored run goes on as it would have" {
	cp "$DATA/formats/fedbuff-1/fl.state" .
	mkdir -p out/.models
	cp -r "$DATA/formats/fedbuff-1/models" out/.models/fedbuff
	buffer --buffer 1 --rounds 3
	same "$(arrivals) $(<out/last.txt)" "1,a,ok,0 2,b,ok,1 3,a,ok,1 8.778174593052023"
}
