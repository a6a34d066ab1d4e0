#!/usr/bin/env bats
# TensorBoard and Prometheus read what fl-status writes.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

events() { "$("$ROOT/tests/peers/venv" nvflare)/bin/python" -B "$BATS_TEST_DIRNAME/events.py" "$@"; }

# rounds OPTION...: the numbers of the rounds, to the digits that single precision has.
rounds() {
	fl-status --rounds "$@" | awk '{
		for (i = 1; i <= NF; i++)
			if (split($i, part, "=") && part[1] !~ /^(key|opened|closed|policy)$/)
				printf "%s%s=%.6g", (i > 1 ? " " : ""), part[1], part[2]
		print ""
	}'
}

odd_trainer() { trainer <<<'report="samples=${#FL_ID} duration=2 loss=0.$FL_ROUND seed=0 <b>/é}=-$FL_ROUND"'; }

@test "TensorBoard reads the values of --rounds, each once, however often they are written" {
	odd_trainer
	train --rounds 2 --sites a,bbb --param lr=0.25
	fl-status --tensorboard board
	same "$(events board)" "$(rounds)"
	train --rounds 4 --sites a,bbb --param lr=0.25
	same "$(events board fl-status --tensorboard board)" "$(rounds)"
	same "$(events board fl-status --tensorboard board --sum loss)" "$(rounds --sum loss)"
	same "$(events board)" "$(rounds --sum loss)"
}

@test "TensorBoard reads a followed run by its own numbers, and a text as text" {
	odd_trainer
	fl-register id=a
	fl-select --all --key 007 | sed 's/^/id=/' | fl-feedback --close >/dev/null
	spawn fl-status --follow --run fedavg --tensorboard board
	local pid=$!
	train --rounds 3
	wait $pid
	same "$(events board/fedavg)" "$(rounds --run fedavg)"
	fl-status --tensorboard texts --fields key,policy
	same "$(events texts | sed -n 1p)" "round=1 key='    007' policy='    random'"
}

@test "promtool accepts the gauges of a state" {
	odd_trainer
	export FL_STATE='a "state"\ of é'
	train --rounds 2 --param rule=adam
	fl-select --all --key 007 | sed 's/.*/id=& x_total=1 le=2/' | fl-feedback --close >/dev/null
	fl-status --format prometheus | promtool check metrics
	fl-status --format prometheus --fields 'key,param_rule,<b>/é}' >gauges
	promtool check metrics <gauges
	grep -Fx 'flpipe_round_info{state="a \"state\"\\ of é",key="key",text="007"} 1' gauges
	grep -F 'run="fedavg",key="<b>/é}"} -2' gauges
}

@test "promtool accepts the gauges of a server" {
	has_all() {
		fl-status --server ./fl.sock --format prometheus >gauges &&
			grep -q 'flpipe_collective_waiting{.*waiting_for="1"} 1' gauges
	}
	spawn fl-serve --spool spool
	spawn fl-site --server ./fl.sock --name '007 "é"\x' --dir site -- "$PWD/train"
	"${RUN[@]}" --server ./fl.sock --rounds 1 --wait 30
	spawn fl-allreduce --live --server ./fl.sock --rank 0 --size 2 zero.txt -o sum.txt
	eventually has_all
	promtool check metrics <gauges
	grep -Fx 'flpipe_site_online{server="./fl.sock",id="007 \"é\"\\x"} 1' gauges
	grep -q '^flpipe_spool_run_state{' gauges
}
