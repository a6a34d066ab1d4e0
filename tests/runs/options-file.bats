#!/usr/bin/env bats
# --options FILE, which fl-run, fl-site and fl-serve take.
# shellcheck disable=SC2016 # The hook expands its own variables.
load ../common/helpers
load ../common/sites

run_file() { fl-run --no-sync --options run.options "$@" -- ./add 1; }

write_run_file() {
	printf '%s\n' '# The first study' --rounds=3 '' --model=first.txt '--out=résultats 1' --sites=a,b \
		-k=1 --summary '--after=echo "mark=$FL_ROUND"' '--where=tried > -1' >run.options
}

@test "a server, a site and a run take their options from files" {
	printf '%s\n' --spool=spool --quiet --no-sync >serve.options
	printf '%s\n' --no-sync --allow-runs=other --allow-runs=s* --send={a,b,c,d,e,f,g,h,i,j,k,l} >site.options
	printf '%s\n' --server="$BATS_TEST_TMPDIR/fl.sock" --run=study --rounds=2 --model=first.txt --out=out >run.options
	fl_start_server --options serve.options
	fl_start_site a --options=site.options -- ./add 5
	fl-run --options - --no-sync <run.options
	same "$(<out/last.txt)" 10
	[[ -d spool ]]
}

@test "the options count where --options stands, so that later ones override them" {
	write_run_file
	echo '--before=env -u X --unset=Y true' >>run.options # These options are the command's.
	run -0 run_file --rounds 2
	same "$(<'résultats 1/last.txt')" 2
	run -0 fl-run --no-sync --rounds 9 --options run.options -- ./add 1
	same "$(fl-status --rounds --fields cohort,global_mark | tail -n 1)" "cohort=1 global_mark=3"
}

@test "a file as editors save it reads like a clean one" {
	write_run_file
	mv run.options clean
	for save in "sed s/\$/\\r/" "tr \\n \\r" "sed 1s/^/\\xef\\xbb\\xbf/" "iconv -t UTF-16" "iconv -t WINDOWS-1252" \
		"head -c -1" "sed s/^/\\t/;s/\$/\\x20\\xc2\\xa0/" "sed s/=/\\x20=\\x20/" "sed s/=/\\x20/"; do
		$save <clean >run.options
		run -0 run_file
		same "$save $(<'résultats 1/last.txt')" "$save 3"
		rm -r fl.state* 'résultats 1'
	done
}

@test "a bad line is refused by its place and cause" {
	bad() {
		printf '%s\n' '# A comment' "$1" --rounds=1 >run.options
		refuses 64 "run.options:2: $2" run_file
	}
	bad 'rounds=3' 'not an option; write one a line, as --name=value'
	bad '-' 'not an option'
	bad '--' "unrecognized option '--'"
	bad '--round=3' '--round: no such option; did you mean --rounds?'
	bad '--rounds=many' '--rounds: "many" is not a whole number'
	bad '-k=none' '-k: "none" is not a whole number'
	bad '--rounds=' '--rounds needs a value'
	bad '--secure=no' '--secure takes no value'
	bad '--out out --secure' 'write one option a line'
	bad '--out=out --secure' 'write one option a line'
	bad $'--out=out\t-k 2' 'write one option a line'
	bad '--out --secure' 'write one option a line'
	bad '--after ./score --secure' 'write one option a line'
	bad '-out=out' 'not an option'
	bad '--out=~/out' 'no shell expands ~ here'
	bad '--out=$HOME/out' 'no shell expands $ here'
	bad '--out=out #1' 'a comment needs a line of its own'
	bad '--out=out # the results' 'a comment needs a line of its own'
	bad "--where='samples>5'" '*drop the quotes'
	bad "--out=out \\" '*drop the backslash'
	bad '--options=run.options' 'a file of options cannot name another'
	for start in --prxy= --proxy: $'--proxy\xc2\xa0' '--rounds=2 --proxy='; do
		bad "${start}http://me:secret@host:1" ''
		[[ $stderr != *secret* ]]
	done
	refuses 66 'absent: No such file' fl-site --options absent -- true
	refuses 65 "$FL_BUILD/bin/fl-run:1: " fl-serve --options "$FL_BUILD/bin/fl-run"
}

@test "a mistake elsewhere is not blamed on the file" {
	echo --rate=1 >run.options
	run -64 run_file
	same "$output" "fl-run: --rate needs --optimizer"
	run -64 run_file --rounds x
	matches "$output" "fl-run: --rounds: *"
	echo --once >site.options
	run -64 fl-site --options site.options train -- true
	matches "$output" "fl-site: train: not KEY=VALUE*"
}

@test "the rules of combinations hold for a file's options too" {
	printf '%s\n' --secure --compress=2 >run.options
	refuses 64 '--compress does not go with --secure' fl-run --options run.options --server ./fl.sock
}
