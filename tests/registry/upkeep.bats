#!/usr/bin/env bats
# fl-state: backup, upto, compact and erase.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

# play FIRST LAST: rounds of a pipeline, with failures, stragglers, leases and changes of clients.
play() {
	for round in $(seq "$1" "$2"); do
		fl-select --no-sync -k 6 --round "$round" --time "${round}00" --lease 150 | tee -a cohorts |
			awk -v r="$round" '(NR + r) % 7 { n = substr($1, 2) + r; print "id=" $1, "loss=" n % 11 / 7,
				"duration=" n % 5 + 1, (n % 9 ? "" : "status=failed") }' |
			if ((round % 8)); then
				fl-feedback --no-sync --round "$round" --time "${round}50" --close --quorum 1 --fastest 4 >/dev/null
			else
				fl-feedback --no-sync --round "$round"
			fi
		((round % 5)) || fl-register --no-sync --remove "c$((round / 5))"
		((round % 6)) || fl-register --no-sync "id=c$((round % 30 + 1))" "duration=$round" samples=9
	done
}

clients() {
	seq 30 | awk '{ print "id=c" $1, "samples=" $1 * 7 }' | fl-register
	fl-select --set "policy=${1:-oort}" --set seed=3 --set pacer_step=3
}

# All that a user can see of the state.
view() {
	fl-status --check
	fl-status --rounds
	fl-status --time 0 | grep -v '^round '
	fl-register --list --time 0
	fl-select --explain -k 5 --time 0
}

@test "compact changes no draw, score or round, under any policy" {
	for policy in oort round-robin power-of-choice; do
		mkdir $policy $policy/whole
		cd $policy/whole
		clients $policy
		play 1 20
		fl-feedback id=c29 round=2 loss=3
		cp -r . ../compacted
		for keep in 5 9 0; do
			(cd ../compacted && fl-state compact --keep-rounds $keep --time 2000)
			diff <(view) <(cd ../compacted && view)
		done
		play 21 27
		cd ../compacted
		play 21 27
		cmp cohorts ../whole/cohorts
		diff <(view) <(cd ../whole && view)
		same "$(exits 1 grep -c '^@=\(chosen\|report\) round=1[0-8] ' fl.state)" 0
		cd ../..
	done
}

@test "a compacted round is refused, and never drawn anew" {
	clients
	fl-select -k 2 --key first >/dev/null
	play 2 6
	fl-select -k 6 --round 5 >wanted
	fl-state compact --keep-rounds 2
	cp fl.state before
	refuses 65 "round 1 was compacted" fl-select -k 2 --key first
	refuses 65 "round 3 was compacted" fl-select -k 6 --round 3
	refuses 65 "round 3 was compacted" fl-feedback id=c9 round=3
	refuses 65 "round 3 was compacted" fl-feedback --round 3 --close /dev/null
	refuses 65 "what it was at round 3 has been compacted" fl-state upto 3 -o new
	fl-select -k 6 --round 5 | cmp - wanted
	fl-state compact --keep-rounds 2
	cmp fl.state before
	fl-state upto 5 -o new
	diff <(fl-status -s new --rounds) <(fl-status --rounds | sed 6d)
}

@test "compact keeps 100 rounds, a live lease's round and what a run needs" {
	trainer <<<'report="samples=1 metric=$value"'
	train --best max
	fl-select -k 1 --key phone --lease 1d >/dev/null
	train --run long --rounds 102 --sites b --out long
	chmod 640 fl.state
	fl-state compact
	same "$(sed -n 's/^@=summary round=\([0-9]*\) .*/\1/p' fl.state | xargs) $(stat -c %a fl.state)" "3 4 640"
	fl-select -k 1 --key phone --lease 1d >/dev/null
	fl-register --release a b c
	train --best max --rounds 2
	same "$(<out/last.txt)" 74
}

@test "a state of version 2 opens, whole" {
	cp "$DATA/formats/state-2" fl.state
	view | diff - "$DATA/formats/state-2.txt"
}

@test "upto undoes rounds, and the run goes on as one that never had them" {
	trainer <<<'[ ! -e poison ] || value=9999'
	local options=(--optimizer adam --save-every 2)
	train "${options[@]}" --rounds 5 -s clean.state --out clean
	train "${options[@]}" --rounds 2
	fl-status --rounds >wanted
	touch poison
	train "${options[@]}" --rounds 4
	rm poison
	fl-state upto 2 -o new
	mv new fl.state
	fl-status --rounds | cmp - wanted
	train "${options[@]}" --rounds 5
	cmp {clean,out}/last.txt
}

@test "upto gives a pipeline's state as it was, byte for byte" {
	clients
	play 1 3
	cp fl.state wanted
	play 4 8
	fl-state upto 3 -o - | cmp - wanted
	refuses 65 "round 8 has not closed" fl-state upto 8 -o new
	refuses 65 "round 9 is not in it" fl-state upto 9 -o new
	refuses 64 "this is the state itself" fl-state upto 3 -o ./fl.state
}

@test "each backup of a run under way goes on to the same model" {
	trainer <<<'cat "$FL_KEPT/n" >"$FL_KEEP/n" 2>/dev/null; echo >>"$FL_KEEP/n"
		value="$value + $(wc -l <"$FL_KEEP/n")"; report="samples=1 metric=-$FL_ROUND"'
	local command=("${RUN[@]}" --sites "a,b" --rounds 40 --optimizer avgm --best max -- ./train)
	spawn "${command[@]}"
	local pid=$! count=0
	eventually test -e calls
	until fl-state backup --no-sync "backup$((++count))" && { ((count == 6)) || is_gone $pid; }; do :; done
	wait $pid
	for backup in backup*; do
		cp train zero.txt "$backup"
		(cd "$backup" && "${command[@]}")
		cmp {.,"$backup"}/out/last.txt
		cmp {.,"$backup"}/out/best.txt
	done
}

@test "a run waits for a backup at the end of its round" {
	trainer <<<'[ "$FL_ROUND $FL_ID" != "2 a" ] || { touch begun; until [ -e go ]; do sleep 0.02; done; }'
	spawn "${RUN[@]}" --sites a --rounds 3 -- ./train
	local run=$!
	eventually test -e begun
	# The backup stands still as it opens the model of round 1.
	spawn strace -f -o trace -P "$(grep -lx 1 out/.models/*/*)" -e inject=openat:signal=STOP:when=1 \
		env ASAN_OPTIONS=detect_leaks=0 fl-state backup backup 2>/dev/null
	local backup=$!
	eventually test -d .backup.part/new/out/.models/fedavg
	eventually grep -q "stopped by SIGSTOP" trace
	touch go
	eventually grep -q "done=2" fl.state
	kill -CONT -- -$backup
	wait $backup
	wait $run
	same "$(cat backup/out/.models/fedavg/* | sort | head -n 1) $(<out/last.txt)" "1 3"
}

@test "a backup replaces an older one and nothing else, and says where other folders went" {
	mkdir home
	export FL_STATE=home/fl.state
	train
	same "$(fl-state backup backup)" "run=fedavg folder=$PWD/out copy=elsewhere/fedavg"
	train --rounds 2
	fl-status -s backup/fl.state >/dev/null
	fl-state backup backup >/dev/null
	cmp {home,backup}/fl.state
	same "$(cat backup/elsewhere/fedavg/.models/fedavg/*) $(stat -c %a backup)" "74 700"
	refuses 64 "would lose" fl-state backup out
	refuses 64 "the state lies in this folder" fl-state backup home
	rm -r out/.models out/last.txt
	run -0 fl-state backup backup
	matches "${lines[0]}" "fl-state: run fedavg: $PWD/out lacks some of what it needs to go on"
}

@test "a backup spares files that are only named like its own" {
	fl-register id=a
	for file in train.idx old/fl.state.idx kept/photo kept/2020-01/photo my.models/a/b; do
		install -D /dev/null "data/$file"
		refuses 64 "would lose $file" fl-state backup data
		rm "data/$file"
	done
	install -D /dev/null data/out/kept/fedavg-0123456789abcdef/a/2
	fl-state backup data
	same "$(ls data)" fl.state
}

@test "a backup finds the folder of a run of the first release, whatever the path's characters" {
	mkdir -p 'try[1]/out/.models'
	cp "$DATA/formats/run-1/fl.state" 'try[1]'
	cp -r "$DATA/formats/run-1/models" 'try[1]/out/.models/fedavg'
	fl-state -s 'try[1]/fl.state' backup backup
	diff -r {'try[1]',backup}/out/.models
}

@test "erase leaves no trace in the state or its index, and names the other places" {
	fl-register id=roe-17 ward=secret-ward
	trainer <<<'[ "$FL_ID" != roe-17 ] || { report="samples=4242 loss=7777"; touch "$FL_KEEP/n"; }
		[ "$FL_ID $FL_ROUND" != "roe-17 3" ] || exit 1'
	echo 5 | tee a.txt >roe-17.txt
	train --workflow cyclic --sites a,roe-17
	"${RUN[@]}" --workflow evaluate --sites a,roe-17 --site-models --own-model '{id}.txt' -- ./train || true
	run -75 train --sites a,roe-17 --rounds 3
	grep -q roe-17 fl.state.idx
	# The numbers are matched as whole words, since checksums and times hold any digits.
	traces=(roe-17 secret-ward '\b424[23]\b' '\b7777\b')
	for trace in "${traces[@]}"; do grep -q "$trace" fl.state; done
	run -0 fl-state erase roe-17
	matches "$output" '*path=out/logs/roe-17.log*path=out/kept/cyclic-*/roe-17*backups*spool*'
	fl-status --check
	fl-status >/dev/null
	run -1 grep -rl "${traces[@]/#/-e}" --include='*fl.state*' .
	train --sites a --rounds 3
	same "$(fl-status --rounds --fields ok,samples | uniq -c | xargs)" "4 ok=1 samples=1"
	run -0 fl-state erase roe-17
	same "${lines[0]}" "fl-state: fl.state: there is no client roe-17"
}

@test "erase works on a compacted state, and spares ids that only look alike" {
	clients
	play 1 9
	fl-state compact --keep-rounds 3
	fl-register --list --time 0 | grep -vw -e c2 -e c3 >wanted
	printf 'c2\nc3\n' | fl-state erase - >/dev/null
	run -1 grep -w -e c2 -e c3 fl.state
	fl-register --list --time 0 | cmp - wanted
}

@test "a run and other writers go on while the state is compacted and erased from" {
	fl-register <<<$'a\nb\nc'
	trainer <<<'[ "$FL_ROUND $FL_ID" != "3 b" ] || fl-state erase a c >/dev/null
		fl-state compact --no-sync --keep-rounds 0'
	seq 40 | sed 's/.*/id=late& online=no/' >late
	spawn xargs -a late -L 1 fl-register --no-sync
	run -0 "${RUN[@]}" --rounds 4 -- ./train
	wait $!
	same "$(called) $(<out/last.txt) $(fl-register --list | wc -l)" "abc/abc/ab/b 94 41"
	run -1 grep -w 'id=[ac]' fl.state
}

@test "fl-state refuses mistakes" {
	refuses 64 "say what to do" fl-state
	refuses 64 "backup" fl-state shrink
	refuses 64 "erase takes an ID" fl-state erase
	refuses 64 "upto needs -o" fl-state upto 1
	refuses 64 "--keep-rounds: not an option of erase" fl-state erase a --keep-rounds 1
	refuses 66 "no such state" fl-state compact
	refuses 66 "no such state" fl-state backup copy
	same "$(ls -A)" $'train\nzero.txt'
}

@test "a report that a closed round cannot take, and a round far ahead, get a warning" {
	fl-register <<<$'a\nb'
	fl-select --all >/dev/null
	printf 'id=a duration=1\nid=b duration=2\n' >reports
	fl-feedback --close --fastest 1 reports >/dev/null
	same "$(fl-feedback reports 2>&1)" ""
	matches "$(fl-feedback id=a duration=5 2>&1)" "fl-feedback: *round 1 is closed, and keeps another report from a"
	same "$(fl-select --all --round 101 2>&1 | xargs)" "a b"
	matches "$(fl-select --all --round 2026 2>&1)" "fl-select: round 2026: it is far past the last round, 101,*"
	matches "$(fl-feedback id=a round=5000 2>&1)" "fl-feedback: round 5000: it is far past the last round, 2026,*"
}
