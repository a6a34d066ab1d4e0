#!/usr/bin/env bats
# fl-trainer(7): a client's own state, which only its finished tasks change.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

# keeper <SCRIPT: the trainer adds its round to the client's history, notes in ID.saw what that was
# before, and then runs the script.
keeper() {
	trainer <<-END
		[ -z "\$(ls -A "\$FL_KEEP")" ] || exit 9
		history=\$(cat "\$FL_KEPT/sub/.history" 2>/dev/null)
		echo "[\$history]" >>"\$FL_ID.saw"
		mkdir "\$FL_KEEP/sub"; echo "\$history\$FL_ROUND" >"\$FL_KEEP/sub/.history"
		$(cat)
	END
}

saw() { xargs <"$1.saw"; }

@test "each client gets what its last task kept, and the folder does not grow" {
	keeper </dev/null
	train --sites "a,St. Mary's,.." --rounds 4 -j 2
	same "$(saw a), $(saw "St. Mary's"), $(saw ..)" "[] [1] [12] [123], [] [1] [12] [123], [] [1] [12] [123]"
	same "$(cd out/kept/fedavg-*/a && echo *) $(stat -c %a out/kept/fedavg-*)" "3 4 700"
}

@test "if FL_KEEP stays empty the old state stays, whatever is done to FL_KEPT" {
	keeper <<<'[ "$FL_ROUND" != 2 ] || { rm -r "$FL_KEEP/sub"; echo 9 >"$FL_KEPT/sub/.history"; }'
	train --sites a --rounds 4
	same "$(saw a)" "[] [1] [1] [13]"
}

@test "a task that fails in any way leaves no state" {
	keeper <<-'END'
		case $FL_ID$FL_ROUND in
		a2) exit 1 ;;
		a3) report=status=failed ;;
		a4) echo nan >"$FL_OUTPUT"; echo samples=1; exit ;;
		a5) kill -KILL $$ ;;
		a6) mkfifo "$FL_KEEP/pipe" ;;
		esac
	END
	run -0 train --sites a,b --rounds 7 --quorum 1
	same "$(saw a)" "[] [1] [1] [1] [1] [1] [1] [1] [1]"
}

@test "a task that finished too late to count leaves no state" {
	keeper <<<'case $FL_ID$FL_ROUND in a2 | b[13]) report="duration=9" ;; *) report="duration=1" ;; esac'
	train --sites a,b --rounds 3 --fastest 1
	same "$(outcome 2 a), $(saw a), $(saw b)" "late, [] [1] [1], [] [] [2]"
}

@test "a kill at any rename leaves the states of an undisturbed run" {
	strace -qq -o /dev/null true || skip "needs ptrace"
	keeper <<<'value="$value + 0$history"'
	local call command=("${RUN[@]}" --sites "a,b" --rounds 3 -- ./train)
	for ((call = 1; ; call++)); do
		rm -rf fl.state* out
		run env ASAN_OPTIONS=detect_leaks=0 strace -qq -o /dev/null -e trace=/^rename \
			-e "inject=/^rename:signal=KILL:when=$call" "${command[@]}"
		((status != 0)) || break
		"${command[@]}"
		same "$call: $(<out/last.txt) $(cat out/kept/*/?/3/sub/.history | xargs)" "$call: 29.5 123 123"
	done
	((call > 10))
}

@test "an evaluation sees the last state, and a run that goes on sees the evaluation's" {
	keeper <<<'report=metric=1'
	train --sites a --rounds 2 --best max
	train --sites a --rounds 3 --best max
	same "$(saw a)" "[] [1] [12] [122] [1223]"
}

@test "another run, or one of the same name that begins afresh, starts without a state" {
	keeper </dev/null
	train --sites a --rounds 2
	train --sites a --run other
	rm fl.state*
	train --sites a --rounds 2
	same "$(saw a)" "[] [1] [] [] [1]"
}

@test "a state from the run's future is refused by name" {
	keeper </dev/null
	train --sites a
	mkdir backup
	cp -r fl.state out/.models backup
	train --sites a --rounds 4
	cp backup/fl.state .
	cp -r backup/.models out
	run -75 train --sites a --rounds 2
	matches "$(outcome 2 a)" "failed: */out/kept/fedavg-*/a: the kept state is from round 4, *"
}

@test "the states of version 1 are read, and a newer version is refused by name" {
	keeper </dev/null
	train --sites a
	local folder=(out/kept/fedavg-*)
	rm -r "${folder[0]}"
	cp -r "$DATA/formats/kept-1" "${folder[0]}"
	train --sites a --rounds 2
	same "$(saw a)" "[] [sample]"
	sed -i s/version=1/version=2/ "${folder[0]}/.format"
	run -75 train --sites a --rounds 3
	matches "$(outcome 3 a)" "failed: */.format: *version 2*"
}

@test "a stopped simulated round keeps its finished tasks" {
	keeper <<<'[ "$FL_ID$FL_ROUND" != c2 ] || [ -e held ] || { touch held; exec sleep 300; }'
	printf 'id=%s duration=%s\n' a 1 b 2 c 3 | fl-register
	spawn "${RUN[@]}" --rounds 2 --sites a,b,c --simulate -- ./train
	eventually test -e held
	kill -KILL $!
	ends_with 137 $!
	train --rounds 2 --simulate
	same "$(called) $(<out/last.txt) $(saw a)" "abc/abcc 74 [] [1]"
	same "$(fl-status --rounds --fields ok,closed | xargs)" "ok=3 closed=3 ok=3 closed=6"
	same "$(find out -name finished)" ""
}

@test "a simulation that begins afresh takes no finished task from the last one" {
	trainer <<<'[ "$FL_ID" != c ] || [ -e held ] || { touch held; exec sleep 300; }'
	printf 'id=%s duration=1\n' a b c | tee clients | fl-register
	spawn "${RUN[@]}" --rounds 1 --sites a,b,c --simulate -- ./train
	eventually test -e held
	kill -KILL $!
	ends_with 137 $!
	rm fl.state*
	fl-register clients
	echo 1000 >zero.txt
	train --simulate
	same "$(called) $(<out/last.txt)" "abcabc 1037"
}

@test "a simulated round that version 1 left goes on from its finished tasks" {
	cp "$DATA/formats/finished-1/fl.state" .
	mkdir -p out/.models
	cp -r "$DATA/formats/finished-1/models" out/.models/fedavg
	sed -i s/version=1/version=2/ out/.models/fedavg/finished
	refuses 65 "finished: version 2 of flpipe-finished needs a newer flpipe" train --simulate
	cp "$DATA/formats/finished-1/models/finished" out/.models/fedavg
	train --simulate
	same "$(called) $(<out/last.txt)" "c 37"
}
