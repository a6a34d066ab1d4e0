#!/usr/bin/env bats
# fl-trainer(7): what a trainer is given, how it is judged, and how it ends.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

@test "a trainer gets its task in the environment, its arguments unchanged, and nothing else of ours" {
	cat >probe <<-'END'
		env | grep ^FL_ | grep -v '^FL_\(BUILD\|SANIT\|VENVS\|TEST\)' | sort >seen
		printf '[%s]' "$@" >arguments
		ls /proc/self/fd >descriptors
		cat >input
		grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f 2 | cut -c 10- >signals
		[ ! -e "$FL_OUTPUT" ] && cd / && cp "$FL_MODEL" "$FL_OUTPUT" && echo samples=1
	END
	echo secret | FL_ID=stale FL_KEEP=stale "${RUN[@]}" --rounds 2 --sites "St. Mary's/1" -- sh probe '$x y' --out ""
	matches "$(<seen)" "FL_ID=St. Mary's/1
FL_JOB=0
FL_KEEP=/*/out/.work/*/keep
FL_KEPT=/*/out/.work/*/kept
FL_MODEL=/*/out/.work/*.txt
FL_OUTPUT=/*/out/.work/*.txt
FL_REPORT_FILE=/*/out/.work/*/report
FL_ROUND=2
FL_ROUNDS=2
FL_RUN=fedavg
FL_RUN_TOKEN=????????????????
FL_TASK=train"
	same "$(<arguments) $(xargs <descriptors) $(xargs <signals) ($(<input))" \
		'[$x y][--out][] 0 1 2 3 0000000 0000000 ()'
	same "$(find out/logs -mindepth 1 | wc -l)" 1
}

@test "the last record on stdout is the report, and all output is the log" {
	trainer <<-'END'
		echo epoch=1 loss=9; echo loss=8 >&2; head -c 200000 /dev/zero | tr '\0' x
		printf '\r50%%\rNum_Examples=7 loss=0.5 id=b round=9 model=/etc/passwd @reward=1 gpu="A 100"\r\n'
		report='that is all'
	END
	train --sites a
	matches "$(grep '^@=report' fl.state)" \
		'@=report round=1 id=a status=ok samples=7 loss=0.5 gpu="A 100" duration=* xxh3=* term=1 @reward=3.5'
	same "$(grep -ac 'epoch=1\|loss=8\|that is all\|^# round 1: train' out/logs/a.log)" 4
}

@test "a model's weight is its weight, else its samples, else 1" {
	trainer <<<'case $FL_ID in a) report="weight=6 samples=1" ;; b) report=samples=3 ;; c) report=loss=1 ;; esac'
	run -0 train
	same "$output $(<out/last.txt)" "fl-run: round 1: no samples or weight from c, so the weight is 1 13.6"
}

@test "each kind of failure is recorded with its reason, and the run goes on with the quorum" {
	trainer <<-'END'
		case $FL_ID in
		status) echo samples=1; exit 3 ;;
		crash) kill -SEGV $$ ;;
		mute) report=done ;;
		figure) report=loss=nan ;;
		confesses) report=status=failed ;;
		nothing) echo samples=1; exit ;;
		fifo) mkfifo "$FL_OUTPUT"; echo samples=1; exit ;;
		empty) : >"$FL_OUTPUT"; echo samples=1; exit ;;
		shape) echo 1 2 >"$FL_OUTPUT"; echo samples=1; exit ;;
		nan) echo nan >"$FL_OUTPUT"; echo samples=1; exit ;;
		esac
	END
	run -0 train --quorum 2 -j 4 \
		--sites a,status,crash,mute,figure,confesses,nothing,fifo,empty,shape,nan,b
	same "$(<out/last.txt) ${#lines[@]}" "5.5 10"
	matches "$output" "*fl-run: round 1: status failed to train: the trainer exited with status 3; see out/logs/status.log*"
	same "$(outcome 1 status)" "failed: the trainer exited with status 3"
	same "$(outcome 1 crash)" "failed: the trainer was ended by signal 11 (Segmentation fault)"
	same "$(outcome 1 mute)" "failed: the trainer printed no report, such as samples=100"
	matches "$(outcome 1 figure)" "failed: the report: loss: *nan* is not a number*"
	same "$(outcome 1 confesses)" "failed: the report says status=failed"
	same "$(outcome 1 nothing)" "failed: the trainer wrote no model to FL_OUTPUT"
	same "$(outcome 1 fifo)" "failed: the trainer wrote no model to FL_OUTPUT"
	same "$(outcome 1 empty)" "failed: FL_OUTPUT: the file is empty"
	matches "$(outcome 1 shape)" "failed: FL_OUTPUT: *shape \[2\], but \[1\] in FL_MODEL"
	same "$(outcome 1 nan)" "failed: FL_OUTPUT: element 0 is NaN"
	same "$(find out/.work -mindepth 1)" ""
}

@test "a trainer that writes to its input fails, and the input is restored" {
	trainer <<<'echo 5 >"$FL_MODEL"; touch -d yesterday "$FL_MODEL"'
	run -75 train --sites a
	same "$(outcome 1 a)" "failed: FL_MODEL changed, but a trainer may only read it"
	trainer <<<'touch "$FL_MODEL"'
	train --sites a
	same "$(<zero.txt) $(<out/last.txt)" "0 1"
}

@test "whatever a trainer does to FL_MODEL in a later round, the others and the run keep a good one" {
	trainer <<-'END'
		[ "$FL_ID" != a ] || case $FL_ROUND in
		2) echo 5 >"$FL_MODEL" ;;
		3) rm "$FL_MODEL" ;;
		4) rm "$FL_MODEL"; mkfifo "$FL_MODEL" ;;
		5) rm -r "${FL_MODEL%/*}" ;;
		6) ln "$FL_MODEL" "$FL_OUTPUT" ;;
		esac
	END
	run -0 train --sites a,b --rounds 6 --quorum 1
	same "$(<out/last.txt) $(grep -c 'a failed to train: FL_MODEL changed' <<<"$output")" "55.5 5"
}

@test "files left beside FL_OUTPUT or FL_MODEL are gone before the next task" {
	trainer <<-'END'
		find "${FL_OUTPUT%/*}" "${FL_MODEL%/*}" -name '*.tmp' >>found
		mkdir -p "$FL_OUTPUT.tmp/deep"; touch "$FL_OUTPUT.tmp/deep/file" "$FL_MODEL.tmp"
	END
	train --rounds 2
	same "$(<out/last.txt) ($(<found)) ($(find out/.work -mindepth 1))" "74 () ()"
}

@test "a link at FL_OUTPUT is copied, so that its target may change" {
	trainer <<-'END'
		echo "$FL_ID" | tr abc 126 >scratch
		if [ "$FL_ID" = a ]; then ln -s "$PWD/scratch" "$FL_OUTPUT"; else ln scratch "$FL_OUTPUT"; fi
		echo samples=1; exit
	END
	train
	same "$(<out/last.txt)" 3
}

@test "a trainer that is killed is started again, twice at most" {
	trainer <<<'case $FL_ID$(grep -c "$FL_ID$" calls) in a1 | a2 | b*) kill -KILL $$ ;; esac'
	run -0 train --quorum 2
	same "$(called) $(outcome 1 a) $(outcome 1 b)" \
		"aaabbbc ok failed: the trainer was ended by signal 9 (Killed)"
}

@test "a missing trainer is refused before anything is made" {
	refuses 66 "./absent: No such file" "${RUN[@]}" --rounds 1 --sites a -- ./absent
	refuses 66 "no-such-trainer: no such command" "${RUN[@]}" --rounds 1 --sites a -- no-such-trainer
	refuses 66 "train: no such command in PATH; for the one in this folder, put ./" \
		"${RUN[@]}" --rounds 1 --sites a -- train
	refuses 77 "./zero.txt: Permission denied" "${RUN[@]}" --rounds 1 --sites a -- ./zero.txt
	[[ ! -e fl.state && ! -e out ]]
}

# A trainer with a child, an orphan, and a grandchild in a session of its own. All go into ./pids.
family() {
	trainer <<-END
		$1
		echo \$PPID >keeper; echo \$\$ >>pids
		sleep 300 & echo \$! >>pids
		(sleep 300 & echo \$! >>pids)
		setsid sh -c 'sleep 300 & echo \$! >stray; echo \$! >>pids; wait' &
		until [ "\$(wc -l <pids)" = 4 ]; do sleep 0.01; done
		$2
	END
}

start_family() {
	spawn "${RUN[@]}" --rounds 1 --sites a -- ./train
	eventually has_lines pids 4
}

@test "when fl-run is killed, no descendant of a trainer is left" {
	family "trap '' TERM" wait
	start_family
	kill -KILL -- "-$!"
	eventually all_gone pids
	eventually all_gone keeper
}

@test "when the keeper is killed with it, the trainer's group is still ended" {
	family "" wait
	start_family
	kill -STOP "$(<keeper)"
	kill -KILL $! "$(<keeper)" "$(<stray)"
	eventually all_gone pids
}

@test "what a trainer leaves running is ended, but a tee may finish" {
	# The tee gets one second after the trainer's exit, so it must not spend that on starting
	# programs. The trainer exits once the tee has opened the pipe, and the tee reports 50 ms later.
	mkfifo pipe
	echo 'read -r <pipe; read -rt 0.05 <>pipe; echo samples=1' >late-tee
	family "" 'echo 4 >"$FL_OUTPUT"; bash late-tee & exec 5>pipe; exit'
	train --sites a
	all_gone pids
	same "$(<out/last.txt)" 4
}

@test "a hung trainer gets SIGTERM, then SIGKILL with its descendants, and has failed" {
	family "trap 'echo terminated >>signals' TERM" 'while :; do sleep 1; done'
	run -75 train --sites a --time-limit 1.5
	all_gone pids
	same "$(<signals) $(outcome 1 a)" "terminated failed: the trainer ran past the time limit of 1.5s"
}
