#!/usr/bin/env bats
# --best by any metric, and --patience.
# shellcheck disable=SC2016 # The hooks and trainers expand their own variables.
load ../common/helpers
load ../common/runs

# With the one client a, the model after round N is N. Its score is item N + 1 of the list.
SCORE='cut -d " " -f $(($(cat "$FL_MODEL") + 1)) scores'

@test "--metric goes by a reported key's mean by samples" {
	trainer <<<'case $FL_ID$FL_ROUND$FL_TASK in
		a2train) report="samples=9 AUC=0.6 seed=1" ;; b2train) report="samples=1 auc=0 seed=1" ;;
		*) report="samples=1 auc=0.5 metric=$FL_ROUND seed=-$FL_ROUND" ;; esac'
	train --rounds 3 --sites a,b --best max --metric auc
	matches "$(tail -n 2 fl.state)" '* best_metric=0.5[34]* best_round=1 *'
	train --rounds 3 --sites a,b --best min --metric report_seed --run other
	matches "$(tail -n 2 fl.state)" '* best_metric=-3 best_round=2 *'
	refuses 65 'began with the metric "auc", not "loss"' train --rounds 3 --best max --metric loss
}

@test "--patience completes the run, which then goes on only if that or --rounds is changed" {
	echo 1 5 4 5 9 8 7 7 7 7 >scores
	trainer <<<"report=metric=\$($SCORE)"
	set -- --sites a --rounds 8 --best max
	train "$@" --patience 2
	same "$(<out/last.txt) $(<out/best.txt)" '4 4' # The last model's own score came after the end.
	train "$@" --patience 2
	same "$(called)" a/a/a/a
	train "$@" --patience 3
	same "$(<out/last.txt) $(<out/best.txt)" '8 4'
}

@test "a metric of --after scores the new model, in any training workflow, and needs no last task" {
	echo 0 3 1 2 1 0 >scores
	train --workflow cyclic --sites a --rounds 5 --best min --metric global_Val-Loss --patience 2 --after "echo Val-Loss=\$($SCORE)"
	same "$(<out/last.txt) $(<out/best.txt) $(called evaluate)" '4 2 '
}

@test "a metric that nothing has gets a warning in the first round, and ends no run" {
	run -0 train --rounds 3 --sites a --best max --metric acu --patience 1
	same "$output" "fl-run: --metric: round 1 has no number for acu
fl-run: --best: no report had a number for acu, so there is no best model"
	same "$(<out/last.txt)" 3
}

@test "a best score from fewer sites than most rounds had gets a warning" {
	trainer <<<'[ "$FL_ROUND$FL_ID" != 2b ] || exit 1; report="metric=$((FL_ROUND == $(cat peak)))"'
	echo 2 >peak
	run -0 train --rounds 4 --quorum 2 --best max
	matches "$output" '*--best: round 2 gave the best metric, but with 2 sites, fewer than most rounds had'
	echo 3 >peak
	run -0 train --rounds 4 --quorum 2 --best max --run other
	same "$(exits 1 grep -c fewer <<<"$output")" 0
}

@test "--metric and --patience need --best, and a global metric needs --after" {
	refuses 64 '--metric needs --best' train --metric auc
	refuses 64 '--patience needs --best' train --patience 2
	refuses 64 '--metric global_auc needs --after' train --best max --metric global_auc
	refuses 64 '--best without --metric global_* needs --workflow fedavg|swarm, not cyclic' train --workflow cyclic --best max --metric auc
}
