#!/usr/bin/env bats
# The limits of fl-run(1), fl-site(1) and fl-trainer(7): at each, and just past it.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

letters() { head -c "$1" /dev/zero | tr '\0' x; }
capped_run() { capped "${RUN[@]}" --rounds 1 "$@" -- ./train; }
capped_site() { capped fl-site --no-sync --once --name a "$@" -- ./train; }

@test "a run's name has up to 64 characters, and an id 255 bytes" {
	train --run "$(letters 64)" --sites "$(letters 255)"
	same "$(<out/last.txt)" 1000
	refuses 64 "--run: a name is 1 to 64" capped_run --run "$(letters 65)" --sites a
	refuses 64 "--sites: *255" capped_run --sites "$(letters 256)"
}

@test "a run has up to 2,000,000,000 rounds" {
	trainer <<<'echo "$FL_ROUNDS" >rounds; [ "$FL_ROUND" = 1 ] || exit 1'
	run -75 train --rounds 2000000000 --sites a
	same "$(<rounds) $(<out/last.txt)" "2000000000 1"
	refuses 64 "--rounds*2000000000" capped_run --rounds 2000000001
}

@test "-j goes up to 4,096" {
	refuses 64 "-j*4096" capped_run --sites a -j 4097
	ulimit -n 12320 2>/dev/null || skip "needs 12,320 descriptors"
	train -j 4096
	same "$(<out/last.txt)" 37
}

@test "each job needs three descriptors" {
	limited() { (ulimit -n 62 && capped_run --sites "$(seq -s , 70)" -j "$1"); }
	refuses 64 "11 trainers at once need a ulimit -n of 65, and it is 62" limited 11
	limited 10
	same "$(<out/last.txt)" 1000
}

@test "a report has up to 200 keys in 16 KiB, here and at a site" {
	trainer <<-'END'
		case $FL_ID in
		a) report="note=$(head -c 16379 /dev/zero | tr '\0' '\\')" ;;
		b) report=$(seq -f key%g=1 -s ' ' 200) ;;
		long) report="note=$(head -c 16380 /dev/zero | tr '\0' x)" ;;
		wide) report=$(seq -f key%g=1 -s ' ' 201) ;;
		esac
	END
	capped_run --sites a,b,long,wide --quorum 2
	same "$(<out/last.txt) $(outcome 1 long)" "5.5 failed: the report is over 16384 bytes long"
	matches "$(outcome 1 wide)" "failed: the report: *200*"
	fl_start_server -q
	for id in a b; do spawn fl-site --no-sync --name $id -- ./train; done
	"${RUN[@]}" --rounds 1 --sites a,b --run remote --out remote --server "$FL_SERVER"
	same "$(<remote/last.txt)" 5.5
}

@test "a site has up to 254 keys in 4 KiB" {
	local keys
	mapfile -t keys < <(seq -f key%g=1 254)
	fl_start_server -q -s fl.state
	capped_site "${keys[@]}"
	capped_site --name b "note=$(letters 4091)"
	same "$(fl-register --list --fields key254,note | xargs)" "key254=1 note=$(letters 4091)"
	refuses 65 "254" capped_site "${keys[@]}" key255=1
	refuses 65 "at most 4096 bytes" capped_site "note=$(letters 4092)"
}

@test "a site's silence is from 100ms to 365d" {
	fl_start_server -q --spool spool
	capped_site --silence 365d
	grep -q silence=31536000 spool/mail/sites/a
	spawn fl-site --name b --silence 100ms -- ./train
	eventually grep -qs 'silence=0.1$' spool/mail/sites/b
	refuses 64 "--silence: 99ms is not from" capped_site --silence 99ms
	refuses 64 "--silence: 31536001 is not from" capped_site --silence 31536001
}

@test "a file of options holds 1 MiB, and an endless one is refused at once" {
	until_cut yes -- --no-sync | head -n 104857 >options
	echo '# end' >>options
	same "$(wc -c <options)" 1048576
	train --options options
	echo >>options
	refuses 64 "options:104859: a file of options holds at most 1 MiB" train --options options
	refuses 64 "a file of options holds at most 1 MiB" capped fl-run --options <(until_cut yes -- --no-sync)
	refuses 65 "longer than" capped fl-run --options <(until_cut tr '\0' x </dev/zero)
}

@test "a report in JSON takes up to 64 KiB" {
	trainer <<-'END'
		case $FL_ID in a) size=65536 ;; *) size=65537 ;; esac
		printf "%-${size}s" '{"samples": 1}' >"$FL_REPORT_FILE"
	END
	capped_run --sites a,long --quorum 1
	same "$(outcome 1 a)" ok
	matches "$(outcome 1 long)" "failed: the report is over *"
}

@test "a hook's record has up to 64 keys in 4,096 bytes, and its ids take up to 256 MiB" {
	capped_run --sites a --after 'seq -f k%g=1 -s " " 64'
	capped_run --sites a --run long --out long --after "echo k=$(letters 4094)"
	refuses 65 "--after: *more than 64 keys" capped_run --sites a --run wide --out wide --after 'seq -f k%g=1 -s " " 65'
	refuses 65 "--after: *over 4096 bytes" capped_run --sites a --run longer --out longer --after "echo k=$(letters 4095)"
	refuses 65 "--select: it printed over 256 MiB" capped_run --sites a --run ids --out ids --select "truncate -s $(((256 << 20) + 1)) /dev/stdout"
}

@test "--share-log sends up to 100 lines, from the last 16 KiB" {
	trainer <<-'END'
		case $FL_ID in a) seq 101 ;; b) seq -f %01023g 20 ;; esac
		exit 1
	END
	refuses 64 "--share-log*100" capped_site --share-log 101
	fl_start_server -q
	for id in a b; do spawn fl-site --no-sync --name $id --share-log 100 -- ./train 2>/dev/null; done
	run -75 "${RUN[@]}" --rounds 1 --sites a,b --server "$FL_SERVER"
	same "$(sed -n "s/.*a's log: //p" <<<"$output")" "$(seq 2 101)"
	same "$(grep -c "b's log: " <<<"$output")" 15
}
