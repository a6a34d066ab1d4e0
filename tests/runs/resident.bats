#!/usr/bin/env bats
# fl-trainer(7): trainers that start once, and read their tasks from stdin.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

# stay OPTION...: as `train`, with ./train made resident.
stay() { "${RUN[@]}" --rounds 1 --resident "$@" -- "$ROOT/tests/common/resident" ./train; }

# answers OPTION... <SCRIPT: a round in which the script answers each $request. It has the $ticket,
# and the model is already saved.
answers() {
	cat >answer <<-'END'
		field() { printf %s "$request" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
		while read -r request; do
			echo $$ >>starts
			ticket=$(field ticket) id=$(field id)
			echo 1 >"$(field output)"
			. ./script
		done
	END
	cat >script
	"${RUN[@]}" --rounds 1 --resident "$@" -- sh answer
}

report_of() { sed -En "s/^@=report round=1 id=$1 status=ok (.*) duration=.*/\1/p" fl.state; }
started() { cut -d ' ' -f 2 starts | sort -u | wc -l; }

@test "a resident trainer starts once a job, gets each task as JSON, and ends with the run" {
	stay --sites a,b,c --rounds 2 -j 2 --run study --param lr=.5 --param tag=007 --param n=-1e3
	same "$(cut -d ' ' -f 1 starts | sort | xargs), $(wc -l <requests), $(<out/last.txt)" "0 1, 6, 74"
	matches "$(grep '"id":"c","round":2' requests)" \
		'{"ticket":"t*","task":"train","run":"study","id":"c","round":2,"rounds":2,"model":"/*.txt","output":"/*.txt","kept":"/*","keep":"/*","params":{"lr":0.5,"n":-1e3,"tag":"007"}}'
	same "$(cut -d '"' -f 4 requests | sort -u | wc -l)" 6
	cut -d ' ' -f 2 starts >pids
	all_gone pids
	same "$(find out/.work -mindepth 1)" ""
}

@test "resident and one-shot trainers give the same bytes, with any -j, under each workflow" {
	local workflow jobs
	trainer <<-'END'
		count=$(($(cat "$FL_KEPT/count" 2>/dev/null) + 1)); echo $count >"$FL_KEEP/count"
		value="$value / 3 + $count * $FL_PARAM_lr" report="samples=$(echo "$FL_ID" | tr abc 127)"
	END
	for workflow in fedavg cyclic swarm; do
		local options=(--sites "a,b,c" --rounds 3 --seed 1 --workflow "$workflow" --param lr=0.1)
		train "${options[@]}" -s "$workflow.state" --out "$workflow"
		for jobs in 1 2 5; do
			stay "${options[@]}" -j "$jobs" -s "$workflow$jobs.state" --out "$workflow$jobs"
			cmp "$workflow/last.txt" "$workflow$jobs/last.txt"
		done
	done
}

@test "an answer is a record or JSON, and all else is the log of the task's client" {
	answers --sites a,b,c,d,e,f <<-'END'
		echo "log of $id" >&2; echo "$request"; echo "samples=9"; echo "working on $ticket"
		echo "training ticket=$ticket samples=9"; echo "got {\"ticket\": \"$ticket\"}"
		echo '{"ticket":"another","samples":9}'
		case $id in
		a) echo "samples=1 ticket=$ticket" ;;
		b) echo "{\"samples\": 2, \"val\": {\"auc\": 0.5}, \"metric\": NaN, \"ticket\": \"$ticket\"}" ;;
		c) echo "${request%\}},\"samples\":3}" ;;
		d) printf '50%%|## |'; echo "{\"ticket\": \"$ticket\", \"samples\": 4}" ;;
		e) printf '50%%'; printf 'ticket=%s samples=5\r\n' "$ticket" ;;
		f) printf '50%% |## | '; echo "samples=6 ticket=$ticket" ;;
		esac
	END
	same "$(for id in a b c d e f; do report_of $id; done | xargs)" \
		"samples=1 samples=2 val_auc=0.5 samples=3 samples=4 samples=5 samples=6"
	same "$(grep -h '^log of' out/logs/b.log) $(started)" "log of b 1"
}

@test "an answer that says failed, or is malformed, fails its task at once and spares the trainer" {
	run -0 answers --sites a,b,c,d --quorum 1 <<-'END'
		case $id in
		a) echo "{\"ticket\": \"$ticket\", \"status\": \"failed\", \"reason\": \"no data\"}" ;;
		b) echo "{'ticket': '$ticket', 'samples': 2}" ;;
		c) echo "ticket=$ticket samples=many" ;;
		d) echo "ticket=$ticket" ;;
		esac
	END
	same "$(outcome 1 a)" "failed: the report says status=failed: no data"
	matches "$(outcome 1 b)" "failed: the report is not JSON: *"
	matches "$(outcome 1 c)" "failed: the report: samples: *many*"
	same "$(outcome 1 d) $(started)" "ok 1"
}

@test "one that dies or hangs is replaced, and its task fails as a one-shot trainer's would" {
	trainer <<<'case $FL_ID in b) exit 3 ;; d) exec sleep 300 ;; esac'
	run -0 stay --sites a,b,c,d,e --quorum 3 --time-limit 3
	same "$(outcome 1 b)" "failed: the trainer exited with status 3"
	same "$(outcome 1 d)" "failed: the trainer ran past the time limit of 3s"
	same "$(<out/last.txt) $(started)" "367 3"
}

@test "one that is killed is replaced, and its task is tried again" {
	trainer <<<'[ "$(grep -c b$ calls)$FL_ID" != 1b ] || kill -KILL $$'
	run -0 stay --sites a,b,c
	same "$(called) $(<out/last.txt) $(started)" "abbc 37 2"
}

@test "one that exits after each answer loses no task" {
	run -0 answers --sites a,b,c --rounds 2 <<<'echo "ticket=$ticket samples=1"; exit'
	same "$output $(started)" " 6"
}

@test "one whose task is aborted is replaced, and the next round is none the worse" {
	trainer <<<'[ "$FL_ID$FL_ROUND" != b1 ] || exec sleep 300; [ "$FL_ID$FL_ROUND" != a2 ] || exec sleep 300'
	stay --sites a,b --rounds 2 -j 2 --fastest 1
	same "$(outcome 1 b) $(outcome 2 a) $(<out/last.txt)" "late late 11"
	cut -d ' ' -f 2 starts >pids
	all_gone pids
}

@test "one that outlives its stdin is ended" {
	answers --sites a <<<'echo "ticket=$ticket"; exec sleep 300'
	all_gone starts
}

@test "when fl-run is killed, so is a resident trainer, and the repeat goes on" {
	trainer <<<'[ "$FL_ID" != b ] || [ -e held ] || { echo $$ >held; exec sleep 300; }'
	spawn "${RUN[@]}" --rounds 1 --sites a,b,c --resident -- "$ROOT/tests/common/resident" ./train
	eventually has_lines held 1
	kill -KILL $!
	cut -d ' ' -f 2 starts >>held
	eventually all_gone held
	stay --sites a,b,c
	same "$(<out/last.txt)" 37
}

@test "a trainer that does not know the protocol is told so" {
	run -75 "${RUN[@]}" --rounds 1 --sites a --resident -- sh -uc 'cp "$FL_MODEL" "$FL_OUTPUT"'
	matches "$(outcome 1 a)" "failed: the trainer exited with status *; it has not read its task, which --resident puts on its stdin"
	run -75 answers --sites a <<<'echo samples=1; exit'
	matches "$(outcome 1 a)" "failed: the trainer exited without an answer; *repeats the ticket*"
}

@test "a resident trainer that is started without --resident is told so" {
	run -75 "${RUN[@]}" --rounds 1 --sites a -- "$ROOT/tests/common/resident" ./train
	matches "$(outcome 1 a)" "failed: the trainer printed no report*--resident*"
}

@test "a trainer that does not flush is named while it waits, and again at its time limit" {
	local unflushed=(sed 's/{"ticket":"\([^"]*\)".*/ticket=\1/')
	run -75 "${RUN[@]}" --rounds 1 --sites a --resident --time-limit 1 -- "${unflushed[@]}"
	matches "$(outcome 1 a)" "failed: the trainer ran past the time limit of 1s; *flush its stdout"
	[[ -e /proc/self/syscall && -e /proc/$$/task/$$/children ]] || skip "needs a full /proc"
	spawn "${RUN[@]}" --rounds 1 --sites a --resident -- "${unflushed[@]}" 2>errors
	eventually grep -q "round 1: a: the trainer has not answered; .*flush its stdout" errors
}

@test "--resident is the sites' choice" {
	refuses 64 "--resident does not go with --server" "${RUN[@]}" --rounds 1 --server fl.sock --resident
}
