# What fl-status shows of runs.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

@test "--run shows one run, with its own round numbers and clock" {
	trainer <<<'report="samples=1 duration=$FL_ROUND F1=0.$FL_ROUND"'
	train
	train --run fed --rounds 2 --sites a --out other --param lr=0.5
	train --rounds 2
	same "$(fl-status --run fed --rounds --fields round,clock,param_lr,f1)" \
		$'round=1 clock=1 param_lr=0.5 f1=0.1\nround=2 clock=3 param_lr=0.5 f1=0.2'
	matches "$(fl-status --run fedavg --rounds)" "round=1 *round=2 key=fedavg/2 * clock=3 * eligible=3 f1=0.2*([0-9])"
	same "$(fl-status --run fed --reports --fields round,id | xargs)" "round=1 id=a round=2 id=a"
	matches "$(fl-status --run fed | tail -n +4)" "rounds    2
round 1   closed (fed/1)*round 2   closed (fed/2)*s
run       fed: 2 of 2 rounds, complete"
	fl-status --run fed --plot fed.svg
	grep -q '>2 of 3 never chosen<' fed.svg
	fl-state compact --keep-rounds 0
	fl-status --run fed --plot fed.svg
	grep -q 'cohorts were compacted' fed.svg
	refuses 66 "fl.state: there is no run fe" fl-status --run fe --rounds
}

@test "--run leaves out a round that was drawn anew" {
	fl-register <<<$'a\nb'
	trainer <<<'[ -e once ] || { touch once; fl-register --remove "$FL_ID"; }'
	"${RUN[@]}" --rounds 1 -k 1 -- ./train
	same "$(fl-status --rounds --fields round,abandoned | xargs)" "round=1 abandoned=yes round=2"
	same "$(fl-status --rounds --run fedavg --fields round,ok)" "round=1 ok=1"
}

@test "--runs and prometheus say how each run stands" {
	trainer <<<'report="samples=1 metric=$FL_ROUND duration=2"
		case $FL_RUN in fails) exit 1 ;; looks) fl-status --runs --run looks >seen ;; dies) kill -9 $(cat pid) ;; esac'
	train --run looks --sites a --best max --rounds 2
	matches "$(<seen)" "run=looks * status=running done=2 rounds=2 * pid=+([0-9])"
	run -75 train --run fails --sites a --out other
	run -137 sh -c 'echo $$ >pid; exec "$@"' - "${RUN[@]}" --run dies --out third --rounds 1 --sites a -- ./train
	matches "$(fl-status --runs)" 'run=looks workflow=fedavg venue=local status=complete done=2 rounds=2 clock=4 best=max best_metric=2 best_round=1 folder=out
run=fails * status=stopped done=0 rounds=1 * reason="round 1: 0 ok of the 1 needed*"
run=dies * status=interrupted done=0 *'
	fl-status --format prometheus --fields metric >gauges
	same "$(grep -e '^flpipe_run_status' -e '^flpipe_round_value' gauges | cut -d , -f 2-)" \
		'run="looks",status="complete"} 1
run="fails",status="stopped"} 1
run="dies",status="interrupted"} 1
run="looks",key="metric"} 2'
}

@test "--follow waits for its run, prints each round as it comes, and ends with the run" {
	trainer <<<'report="samples=1 f1=$FL_ROUND"
		[ "$FL_ROUND" = 1 ] || until grep -q round=1 rounds; do sleep 0.02; done'
	spawn fl-status --follow --run fedavg --fields round,f1 >rounds 2>said
	local pid=$!
	eventually grep -q 'waiting up to 60s for run fedavg to begin' said
	train --rounds 2
	wait $pid
	same "$(xargs <rounds)" "round=1 f1=1 round=2 f1=2"
}

@test "--follow holds back a closed round that its run has not done, and tells of the stop" {
	trainer <<<'[ "$FL_ROUND" = 1 ] || { fl-feedback --round 2 --close --quorum 0 /dev/null; exit 1; }'
	run -75 train --rounds 2 --sites a
	matches "$(fl-status --rounds --fields round,closed)" "*round=2 closed=*"
	run -75 fl-status --follow --run fedavg --reports --fields round,id
	same "$output" $'round=1 id=a\nfl-status: fl.state: run fedavg ended before it was complete'
}

@test "evaluation.tsv has a column for each reported number, after its own" {
	trainer <<<'report="samples=1 note=text Site=9"; [ "$FL_ID" = a ] && report="$report F1=0.5" || report="$report auc=1"'
	"${RUN[@]}" --workflow evaluate --sites a,b -- ./train
	same "$(cut -f 2,8- out/evaluation.tsv | tr '\t' '|' | xargs)" "site|reason|f1|auc a||0.5| b|||1"
}

@test "what --after measures reaches a follower, a plot and the gauges, and an early end is told" {
	echo 'echo "acc=0.5 Worst=b"' >score
	spawn fl-status --follow --run fedavg --fields round,global_acc,global_worst >rounds 2>/dev/null
	local pid=$!
	train --rounds 9 --after 'sh score' --best max --metric global_acc --patience 1
	wait $pid
	same "$(<rounds)" "$(printf 'round=%d global_acc=0.5 global_worst=b\n' 1 2)"
	same "$(fl-status --runs --fields status,done,ended,metric)" "status=complete done=2 ended=patience metric=global_acc"
	matches "$(fl-status)" "*best global_acc 0.5 after round 1, complete; stopped early by --patience"
	matches "$(fl-status --plot - --fields global_acc)" "*>global_acc<*>last 0.5<*"
	matches "$(fl-status --format prometheus --fields global_worst)" '*,key="global_worst",text="b"} 1'
	fl-state compact --keep-rounds 0
	fl-state erase b >/dev/null
	same "$(fl-status --rounds --fields global_worst | uniq)" global_worst=erased
}
