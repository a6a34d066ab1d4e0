#!/usr/bin/env bats
# Runs on this machine that meet lost files, older states, removed clients and rounds that cannot end.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

# b fails until the file `mended` exists, which leaves the round open with the updates of a and c.
leave_round_open() {
	trainer <<<'[ "$FL_ID" != b ] || [ -e mended ] || exit 1'
	run -75 train "$@"
	touch mended
	: >calls
}

stored() { grep -lx "$1" out/.models/*/*.txt; }
figures() { fl-status --rounds --fields "$1" | xargs; }

@test "an update that the store has lost is trained again, under a quorum too" {
	leave_round_open
	rm "$(stored 1)"
	run -0 train --quorum 1
	matches "$output" "fl-run: round 1: out/.models/fedavg/*.txt is missing or damaged; getting it anew"
	same "$(called) $(<out/last.txt) $(figures ok,failed)" "ba 37 ok=3 failed=0"
}

@test "so is a damaged one, in each workflow" {
	for workflow in fedavg swarm; do
		rm -rf fl.state* out mended
		leave_round_open --workflow $workflow
		echo 5 >"$(stored 100)"
		run -0 train --workflow $workflow --quorum 1
		same "$(called) $(<out/last.txt)" "bc 37"
	done
	rm -rf fl.state* out mended
	leave_round_open --workflow cyclic
	echo 5 >"$(stored 1)"
	run -0 train --workflow cyclic
	same "$(called) $(<out/last.txt)" "abc 111"
}

@test "the state names the update that was made again, and its totals follow" {
	trainer <<<'[ "$FL_ID" != c ] || rm -f "$(grep -lx 1 out/.models/*/*.txt)"
		[ "$(grep -c a$ calls) $FL_ID" != "2 a" ] || { value=3; report="samples=1 loss=6"; }'
	run -0 train
	same "$(called) $(<out/last.txt)" "abca 38"
	echo 4 >again.txt
	matches "$(fl-feedback --round 1 --close /dev/null)" "*id=a * $(fl-model info --summary --fields xxh3 again.txt) *"
	matches "$(grep @=close fl.state | tail -n 1)" "* ok=3 * loss=6 *"
}

@test "a client that cannot make its lost update again is not dropped from the quorum" {
	trainer <<<'[ "$FL_ID" != c ] || rm "$(grep -lx 1 out/.models/*/*.txt)"
		[ "$(grep -c a$ calls) $FL_ID" != "2 a" ] || exit 1'
	run -75 train
	matches "$output" "*2 ok of the 3 needed; failed: a"
	run -0 train
	same "$(called) $(<out/last.txt)" "abcaa 37"
}

@test "a base that is lost in mid-round is no client's failure" {
	trainer <<<'[ "$FL_ID" != b ] || [ -e lost ] || { touch lost; rm "$(grep -lx 0 out/.models/*/*.txt)"; }'
	run -0 train --quorum 1
	same "$(<out/last.txt) $(figures ok,failed)" "37 ok=3 failed=0"
}

@test "an older state goes on from what --save-every kept, with its moments and best model" {
	trainer <<<'report="samples=1 metric=$value"'
	local options=(--optimizer adam --best min --save-every 2)
	train "${options[@]}" --rounds 4 -s once.state --out once
	train "${options[@]}" --rounds 2
	cp fl.state older
	train "${options[@]}" --rounds 7
	rm -r out/best.txt out/.models
	cp older fl.state
	train "${options[@]}" --rounds 4
	cmp {once,out}/last.txt
	cmp {once,out}/best.txt
}

@test "moments that are gone are missed before anybody trains" {
	train --optimizer adam
	rm out/.models/fedavg/moments-*
	refuses 66 "the file of moments of run fedavg after round 1 is not here*fl-state upto" train --optimizer adam --rounds 2
	same "$(called)" abc
}

@test "a client that is removed during a round is neither trained nor averaged" {
	trainer <<<'[ "$FL_ID" != b ] || fl-register --remove a c'
	run -0 train --sites a,b,c,d
	same "$(called) $(<out/last.txt)" "abd 505"
	same "$(outcome 1 a), $(outcome 1 c)" "failed: the client was removed, failed: the client was removed"
}

@test "nor is one that is removed while the run is stopped, although --sites names it" {
	leave_round_open
	fl-register --remove a
	run -0 train
	same "$output" "fl-run: round 1: a was removed, and is left out"
	same "$(called) $(<out/last.txt)" "b 55"
}

@test "a removed client's trainer is aborted" {
	trainer <<<'[ "$FL_ID" != b ] || { fl-register --remove b; exec sleep 600; }'
	run -0 train
	same "$(<out/last.txt)" 50.5
}

@test "a cyclic pass is taken up again from before a removed client" {
	trainer <<<'[ "$FL_ID" != d ] || fl-register --remove b'
	run -0 train --workflow cyclic --sites a,b,c,d
	same "$(called) $(<out/last.txt)" "abcdcd 1101"
}

@test "a round whose whole cohort is removed is drawn anew" {
	fl-register <<<$'a\nb'
	trainer <<<'[ -e gone ] || { touch gone; fl-register --remove "$FL_ID"; }'
	run -0 "${RUN[@]}" --rounds 1 -k 1 --set policy=round-robin -- ./train
	same "$(called) $(<out/last.txt)" "ab 10"
	same "$(figures key,ok,abandoned)" "key=fedavg/1 ok=0 abandoned=yes key=fedavg/1 ok=1"
}

@test "a delta that overflows its base fails its client, before it is recorded" {
	make-model base.npz frozen:F16:2=1 w:F16:2=60000
	cat >train <<-'END'
		#!/bin/sh
		[ "$FL_ID" = a ] && delta=0,60000 || delta=-32
		make-model "$FL_OUTPUT" $FROZEN "w:F16:2=$delta"
		echo samples=1
	END
	for only in "" --only=w; do
		rm -rf fl.state* out
		FROZEN=$([[ $only ]] || echo frozen:F16:2=0) \
			run -0 fl-run --model base.npz --out out --rounds 1 --sites a,b --deltas --quorum 1 $only -- ./train
		same "$(outcome 1 a)" "failed: FL_OUTPUT: tensor w: element 1 overflows F16 when it is added to FL_MODEL"
		same "$(fl-model cat out/last.npz w | xargs)" "59968 59968"
	done
}

@test "updates that cannot be reduced together are made again by the repeat" {
	trainer <<<'[ -e mended ] || value=1e308'
	refuses 65 "round 1: *overflows*; the same command trains the round again" train --op sum
	touch mended
	run -0 train --op sum
	same "$(called) $(<out/last.txt)" "abcabc 111"

	rm -r fl.state* out mended
	run -75 train --op sum --workflow swarm
	touch mended
	run -0 train --op sum --workflow swarm
	same "$(<out/last.txt)" 111
}

@test "a client that cannot be simulated is refused before its round is recorded" {
	fl-register <<<$'id=a duration=1\nid=b duration=1\nid=c samples=1'
	refuses 65 "client bb is not registered" train --simulate --sites a,bb
	refuses 65 "client c is registered with no duration" train --simulate
	run -1 grep -e '^@=round' -e id=bb fl.state
	train --simulate --sites a,b
	same "$(<out/last.txt)" 5.5
}

@test "a cohort past Krum's limit is refused before its round is recorded" {
	seq 10001 | fl-register
	refuses 64 "at most 10000 models, not 10001" "${RUN[@]}" --rounds 1 --op krum -- ./train
	"${RUN[@]}" --rounds 1 --op krum -k 5 -- ./train
	same "$(figures ok)" ok=5
}

@test "a lower --rounds closes the round under way, and a higher one takes it up again" {
	train
	leave_round_open --rounds 2
	train
	matches "$(figures round,closed,abandoned)" "round=1 closed=* round=2 closed=* abandoned=yes"
	train --rounds 2
	same "$(called) $(<out/last.txt) $(figures ok,abandoned)" "b 74 ok=3 ok=3 abandoned=no"
}

@test "a finished run that is repeated leaves the state as it is" {
	trainer <<<'report="samples=1 metric=$value"'
	for options in "--rounds 2 --best max" "--rounds 1 --workflow cyclic" "--workflow evaluate"; do
		# shellcheck disable=SC2206 # One word for each option.
		local command=("${RUN[@]}" --sites "a,b" $options -- ./train)
		"${command[@]}"
		cp fl.state before
		"${command[@]}"
		cmp fl.state before
	done
}

@test "the best model is not chosen by the scores of only some clients" {
	trainer <<<'[ "$FL_TASK $FL_ID" != "evaluate b" ] || [ -e mended ] || exit 1
		[ "$FL_TASK $FL_ID" = "evaluate b" ] && report="samples=9 metric=-$value" || report="samples=1 metric=$value"'
	run -75 train --best max
	matches "${lines[-1]}" "*--best: the last model has 2 of the 3 scores needed*"
	same "$(<out/last.txt)" 37
	touch mended
	train --best max
	same "$(<out/best.txt)" 0
}

@test "going back to a round whose model was not saved is warned of" {
	train --rounds 3 --save-every 2
	run -0 fl-state upto 1 -o undone
	same "$output" "fl-state: out/rounds/1.txt: run fedavg needs this model to go on from there, and it is not saved; keep the old state"
	same "$(fl-state upto 2 -o undone 2>&1)$(fl-state upto 3 -o undone 2>&1)" ""
}

@test "a client that --sites brings back after it was erased is warned of" {
	same "$(train 2>&1)" ""
	fl-state erase b
	run -0 train --rounds 2
	matches "$output" "fl-run: --sites: b was removed or erased, and is now registered again*"
	same "$(train --rounds 3 --sites a,b,c,new 2>&1)" ""
}

@test "a new run warns before it replaces another's results, and one that goes on does not" {
	train
	same "$(train --rounds 2 2>&1)" ""
	run -0 train -s other.state
	matches "$output" "fl-run: out/last.txt: this result of another run will be replaced*"
}
