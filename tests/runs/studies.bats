#!/usr/bin/env bats
# Several runs at the same sites, and who gets a run's results.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites

# begin NAME OPTION...: start a run with a state and a folder of that name. Its id joins PIDS.
begin() {
	start_training -s "$1.state" --run "$1" --out "$1" "${@:2}"
	PIDS+=("$RUN_PID")
}

@test "two studies share three sites, and end with the bytes that they give alone" {
	serve
	# The first trainer waits for the other study's task, so each site is sure to queue one.
	echo 'until [ "$(ls "$FL_ID.site/.fl-site/runs" | wc -l)" = 2 ]; do sleep 0.02; done' | tee {a,b}.hook >c.hook
	for id in a b c; do site $id --queue; done
	heart=(--sites "a,b,c" --rounds 4 --optimizer adam) lungs=(--sites "a,b,c" --rounds 3 --workflow swarm --op median)
	begin heart "${heart[@]}"
	begin lungs "${lungs[@]}"
	for pid in "${PIDS[@]}"; do wait "$pid"; done
	same "$(cat run.err ./?.err)" ""
	for id in a b c; do
		cmp heart/last.txt $id.site/runs/heart/last.txt
		cmp lungs/last.txt $id.site/runs/lungs/last.txt
	done
	same "$(grep -c '^# round [1-4]: train run=heart time=20..-..-..T..:..:..Z$' a.site/runs/heart/log) $(wc -l <a.site/runs/heart/log)" "4 8"
	same "$(sort a.site/runs/*/log)" "$(sort a.site/logs/a.log)"

	rm ./?.hook
	train -s alone.state --run heart --out heart-alone "${heart[@]}"
	train -s alone.state --run lungs --out lungs-alone "${lungs[@]}"
	cmp heart/last.txt heart-alone/last.txt
	cmp lungs/last.txt lungs-alone/last.txt
}

@test "a queue takes the runs in turn, so that none starves" {
	serve
	echo 'echo $FL_RUN >>order; until [ -e go ]; do sleep 0.02; done' >a.hook
	site a --queue
	for name in x y z; do
		begin $name --sites a --rounds 2
		eventually test -e a.site/.fl-site/runs/$name
	done
	touch go
	for pid in "${PIDS[@]}"; do wait "$pid"; done
	same "$(head -n 3 order | xargs) $(wc -l <order)" "x y z 6"
}

@test "a task whose model is deleted while it waits gets that model again" {
	serve
	echo 'until [ -e go ]; do sleep 0.02; done' >a.hook
	site a --queue
	begin x --sites a --rounds 1
	eventually test -s a.calls
	echo 5 >first.txt
	begin y --sites a --rounds 1
	eventually test -e a.site/.fl-site/runs/y
	rm "$(grep -lx 5 a.site/.fl-site/models/*)"
	touch go
	for pid in "${PIDS[@]}"; do wait "$pid"; done
	same "$(<a.site/runs/y/last.txt)" 6
}

@test "results that go beyond --where get a warning, or go to the participants or to nobody" {
	serve
	site a region=north
	site b region=south
	site c region=north
	for id in a b c; do eventually server_shows "id=$id online=yes"; done
	echo 'exit 1' >c.hook
	local north=(--rounds 2 --where region=north --min 2 --quorum 1)
	holders() { find ./?.site/runs -path "*/$1/last.txt" | cut -c 3 | xargs; }
	warnings() { train "${north[@]}" --out "$1" --run "$@" 2>&1 | sed '/c failed to train/d'; }

	matches "$(warnings default)" "fl-run: run default: its results go to b too, which --where leaves out; --deliver participants prevents that, and --deliver all allows it"
	for whom in all participants none; do
		same "$(warnings $whom --deliver $whom)" ""
	done
	same "$(holders default), $(holders all), $(holders participants), $(holders none)" "a b c, a b c, a, "
	same "$(warnings none --deliver participants)$(holders none)" a
	same "$(warnings named --results-to b)$(holders named)" b

	refuses 64 "--results-to does not go with --deliver" train --rounds 1 --deliver all --results-to a
	refuses 64 "--deliver none needs --out" fl-run --server "$FL_SERVER" --workflow cyclic --rounds 1 --model first.txt --deliver none
	refuses 64 "--deliver needs --server" fl-run --rounds 1 --model first.txt --out out --deliver none -- true
}
