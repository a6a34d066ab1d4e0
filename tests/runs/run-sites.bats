#!/usr/bin/env bats
# Each of fl-run's options must mean the same with remote sites as on one machine.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

serve() {
	spawn fl-serve -q --listen ./hub.sock --ready-file ready
	eventually test -e ready
}

# sites ID...: start these sites. $! is the last one's process.
sites() {
	local id
	echo 500 >own.txt
	for id; do
		spawn fl-site --server ./hub.sock --name "$id" --model own.txt --no-sync -- ./train 2>>sites.log
	done
}

at_sites() { fl-run --server ./hub.sock --no-sync --sites a,b,c "$@"; }

@test "each workflow leaves at sites the files that it leaves here" {
	trainer <<<'report="samples=$(echo "$FL_ID" | tr abc 125) metric=$((FL_ROUND % 3))"'
	serve
	sites a b c
	for options in "fedavg --optimizer yogi --best max -k 2" "swarm --op median --best min" \
		"cyclic --order random --deltas --clip 50"; do
		read -ra options <<<"--rounds 3 --save-every 2 --workflow $options"
		rm -rf out there ./*.state* ./?.site/*.txt
		train "${options[@]}" -s here.state
		at_sites "${options[@]}" --model zero.txt --out there
		diff -r -x logs -x '.*' out there
		for file in out/*.txt; do cmp "$file" "c.site/${file#out/}"; done
	done
}

@test "a folder travels whole, with its side files" {
	mkdir folder
	make-model folder/model.safetensors w:F32:2=1,2
	echo '{}' >folder/config.json
	trainer <<<'cp -rT "$FL_MODEL" "$FL_OUTPUT"; echo samples=1; exit'
	serve
	sites a b c
	at_sites --workflow swarm --rounds 2 --model folder --out out
	fl-model diff folder out/last
	cmp folder/config.json out/last/config.json
	diff -r out/last b.site/last
}

@test "with --start and no --out no model comes here, and the run can be taken further" {
	serve
	sites a b c
	at_sites --workflow cyclic --start b --rounds 1 --results-to a
	same "$(called) $(echo ./*.site/last.txt) $(<a.site/last.txt)" "bca ./a.site/last.txt 611"
	at_sites --workflow cyclic --start b --rounds 2 --results-to a
	at_sites --workflow cyclic --start b --rounds 2 --results-to c
	same "$(called) $(cat ./?.site/last.txt | xargs)" "bca/bca 722 722"
	same "$(find fl.state.cyclic.run -type f -size +0)" ""
}

@test "under a quorum, the start still waits for a site that has never connected" {
	serve
	sites a b
	spawn fl-run --server ./hub.sock --sites a,b,c --quorum 2 --rounds 1 --model zero.txt --out out
	local pid=$!
	eventually eval '(($(fl-status --server ./hub.sock | grep -c "^kind=\(run\|site\) ") == 3))'
	sites c
	wait "$pid"
	same "$(<out/last.txt)" 37
}

@test "a stopped run leaves its sites at work, and takes their results when it goes on" {
	trainer <<<'[ "$FL_ID" != b ] || until [ -e go ]; do sleep 0.02; done'
	serve
	sites a b c
	spawn fl-run --server ./hub.sock --sites a,b,c --rounds 1 --model zero.txt --out out
	eventually has_lines calls 3
	kill -TERM $!
	ends_with 75 $!
	touch go
	at_sites --rounds 1 --model zero.txt --out out
	same "$(wc -l <calls) $(<out/last.txt)" "3 37"
}

@test "--fastest aborts the straggler at its site, which takes part in the next round" {
	trainer <<-'END'
		[ "$FL_ID$FL_ROUND" != b1 ] || { echo $$ >pids; exec sleep 300; }
		until [ -s pids ]; do sleep 0.02; done
	END
	serve
	sites a b c
	at_sites --rounds 1 --fastest 2 --model zero.txt --out out
	eventually all_gone pids
	at_sites --rounds 2 --model zero.txt --out out
	same "$(outcome 1 b) $(outcome 2 b) $(<out/last.txt)" "late ok 87.5"
}

@test "a swarm that is wound up in mid-round delivers, and can still be taken further" {
	local options=(--workflow swarm --model zero.txt --out out)
	trainer <<<'[ "$FL_ID$FL_ROUND" != b2 ] || [ -e mended ] || exit 1'
	serve
	sites a b c
	run -75 at_sites "${options[@]}" --rounds 2
	at_sites "${options[@]}" --rounds 1
	same "$(<b.site/last.txt)" 37
	touch mended
	at_sites "${options[@]}" --rounds 2
	same "$(wc -l <calls) $(<b.site/last.txt)" "7 74"
}

@test "without a quorum a site that is gone stops the run, and with one it goes on" {
	trainer <<<'[ "$FL_ID" != c ] || { echo $$ >pids; exec sleep 300; }'
	serve
	sites a b
	sites c
	local site=$!
	eventually eval 'fl-status --server ./hub.sock | grep -q " id=c "'
	spawn fl-run --server ./hub.sock --sites a,b,c --rounds 1 --model zero.txt --out out 2>said
	eventually has_lines pids 1
	kill -KILL "$site"
	FL_SERVER=./hub.sock falls_silent c
	ends_with 75 $!
	same "$(tail -n 1 said)" \
		"fl-run: round 1: 2 ok of the 3 needed; failed: c; --quorum lets a round close without some"
	run -0 at_sites --rounds 1 --model zero.txt --out out --quorum 2
	same "$(outcome 1 c) $(<out/last.txt)" "failed: the site is offline 5.5"
}
