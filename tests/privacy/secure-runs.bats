#!/usr/bin/env bats
# fl-run --secure. tests/unit/secure.c has the coordinator that cheats.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/secure

begin() {
	weigh_sites
	issue a b c d
	serve
	for id; do site "$id" --secure; done
}

# The weighted means of what the sites add, and the most by which a secure one may be off.
ABC='100101 / 1011' ABCD='107101 / 1018' BOUND='4 * 2 ^ -25 / 1011'

@test "a site that drops out at any step leaves the mean of the boxes that came" {
	begin a b c
	for steps in 0 1 2 3 4; do
		rm -rf d.site out
		once d --secure
		start_training --secure --sites a,b,c,d --rounds 1 --run "r$steps"
		eventually grep -qs "key=r$steps/1 " fl.state
		eventually item "run=r$steps .*to=d letter=orders" >/dev/null
		eventually has_stepped d $steps --secure
		falls_silent d
		ends_with 0 "$RUN_PID"
		if ((steps < 3)); then mean=$ABC; else mean=$ABCD; fi
		near "$(<out/last.txt)" "$mean" "$BOUND"
	done
}

@test "no file or message of the coordinator or the server holds an update, and the secrets are erased" {
	issue a b c
	export FL_SERVER=./fl.sock
	spawn env ASAN_OPTIONS=detect_leaks=0 strace -f -o server.trace -s 100000 -e trace=recvfrom,pwrite64,write fl-serve -q --no-sync --spool spool
	echo 'echo 7777777777 >"$FL_OUTPUT"; echo samples=1; exit' >a.hook
	for id in a b c; do site $id --secure; done
	run_command --model first.txt --out out --secure --sites a,b,c --rounds 1
	traced -f -o run.trace -xx -s 100000 -e trace=pwrite64,write "${RUN[@]}"
	near "$(<out/last.txt)" "7777777887 / 3" 1e-6
	grep -q 'masked' server.trace
	run -1 grep -r 7777777777 server.trace spool out fl.state
	# The update as text and as a word, and the mean as text, as the coordinator would write them.
	run -1 grep -F -e '\x37\x37\x37\x37\x37\x37\x37\x37' -e '\x71\x78\x97\xcf\x01' run.trace
	grep -qF '\x32\x35\x39\x32\x35\x39\x32\x36\x32\x39' run.trace
	same "$(find out -name '*transcript*' -o -name '*.masked')" ""
	eventually grep -qx 'format=flpipe-secrets version=1 voted=1' a.site/.fl-site/secrets-*
	eventually is_empty a.site/.fl-site/models
}

@test "a secure run gives the plain run's model with a sum, an optimiser, clipping, --only and --private" {
	issue a b c
	serve
	sites a b c
	for options in "--op sum" "--optimizer avgm --beta1 0.5 --deltas --private" "--clip 8.5 --best max --unweighted"; do
		rm -rf fl.state out
		# shellcheck disable=SC2086 # The words are arguments.
		train --sites a,b,c --rounds 2 $options --run plain --out plain
		# shellcheck disable=SC2086
		train --sites a,b,c --rounds 2 $options --secure
		near "$(<out/last.txt)" "$(<plain/last.txt)" 1e-6
	done
	make-model first.pt head:F32:2=1 body:F32:2=1 n:I64:1=1
	make-model trained.pt head:F32:2=2,3 body:F32:2=9 n:I64:1=4
	echo 'cp trained.pt "$FL_OUTPUT"; echo samples=1; exit' | tee a.hook b.hook >c.hook
	run_command --model first.pt --out only --run only --secure --sites a,b,c --rounds 1 --except body
	"${RUN[@]}"
	same "$(fl-model cat only/last.pt | grep -v '^#' | xargs)" "1 1 2 3 4"
}

@test "too few boxes stop the run; it then asks only for the missing, or begins anew if keys are lost" {
	begin a b c
	echo 'exit 3' >c.hook
	run -75 train --secure --sites a,b,c --rounds 1
	matches "$output" "*round 1: 2 ok of the 3 needed; failed: c"
	same "$(stat -c %a out/.models/fedavg/.transcript.part a.site/.fl-site/secrets-* | xargs)" "600 600"
	rm c.hook
	train --secure --sites a,b,c --rounds 1
	same "$(wc -l <a.calls) $(wc -l <c.calls)" "1 2"
	echo 'exit 3' >c.hook
	run -75 train --secure --sites a,b,c --rounds 2
	rm c.hook c.site/.fl-site/secrets-*
	run -75 train --secure --sites a,b,c --rounds 2
	matches "$output" "*c failed to train: secure round: the site has no record of sending its shares*"
	train --secure --sites a,b,c --rounds 2
	same "$(wc -l <a.calls)" 3
	near "$(<out/last.txt)" "2 * $ABC" "2 * $BOUND"
}

@test "a round that is stopped goes on after zero weights, a missed step, a close by hand or a removal" {
	begin a b c
	set -- --secure --rounds 1
	echo 'echo 1 >"$FL_OUTPUT"; echo samples=0; exit' | tee a.hook b.hook >c.hook
	run -75 train "$@" --sites a,b,c --run zero
	rm ./?.hook
	train "$@" --sites a,b,c --run zero

	echo 'exit 3' >c.hook
	run -75 train "$@" --sites a,b,c --run closed
	fl-feedback --round 2 --close --quorum 2 >/dev/null
	rm c.hook
	train "$@" --sites a,b,c --run closed
	near "$(<out/last.txt)" "$ABC" "$BOUND"

	once d --secure
	start_training "$@" --sites a,b,c,d --run missed --quorum 4
	eventually item "run=missed .*to=d letter=orders" >/dev/null
	falls_silent d
	ends_with 75 "$RUN_PID"
	site d --secure
	eventually server_shows "id=d online=yes connected=yes"
	train "$@" --sites a,b,c,d --run missed --quorum 4
	near "$(<out/last.txt)" "$ABCD" "$BOUND"

	echo 'exit 3' | tee c.hook >d.hook
	run -75 train "$@" --run removed
	end "${SITE_PID[c]}"
	falls_silent c
	fl-register --remove c d
	rm d.hook
	train "$@" --run removed
	near "$(<out/last.txt)" "7101 / 18" 1e-7
}

@test "a wrong share gives 65 and no model, and the round survives a restore, lost boxes and new parameters" {
	begin a b
	once c --secure
	start_training --secure --sites a,b,c --rounds 1
	eventually has_stepped c 4 --secure
	transcript=out/.models/fedavg/.transcript.part
	eventually grep -q '^step=4 site=a' $transcript
	end "$RUN_PID"
	sed -i -E '/^step=4 site=a/ { s/(letter="?.{8})A/\1B/; t; s/(letter="?.{8})./\1A/ }' $transcript
	site c --secure
	refuses 65 "round 1: the masks do not cancel: a box, a key or a share is wrong" train --secure --sites a,b,c --rounds 1
	[[ ! -e out/last.txt ]]
	fl-state backup backup
	rm -r fl.state* out backup/out/.models/fedavg/*.masked
	cp -r backup/. .
	train --secure --sites a,b,c --rounds 1 --param changed=yes 2>/dev/null
	near "$(<out/last.txt)" "$ABC" "$BOUND"
	same "$(cat ./?.calls | wc -l)" 3
}

@test "a coordinator that is killed at every write gets the same model, for one training and one charge" {
	begin a b c
	run_command --model first.txt --out out --secure --sites a,b,c --rounds 1 \
		--clip 50 --noise 0.001 --epsilon 1e8 --delta 1e-5 --ledger ledger
	kill_later_each_time "${RUN[@]}"
	near "$(<out/last.txt)" "(1 + 10 + 50) / 3" 0.15
	same "$(cat ./?.calls | wc -l) $(fl-budget --charges ledger | wc -l)" "3 1"
}

@test "a site that is killed at every write sends the same letters" {
	begin a b
	once c --secure
	start_training --secure --sites a,b,c --rounds 1
	site_command c --secure --once
	# Each call is killed at a later write, counted from the last call that stored something new.
	call_and_kill() {
		local calls=rename,renameat2,fsync,unlink before
		before=$(sort -u letters | wc -l)
		traced -qq -o /dev/null -e "trace=$calls" -e "inject=$calls:signal=KILL:when=$((++when))" \
			"${COMMAND[@]}" || echo >>kills
		grep -hs '" letter=' c.site/.fl-site/secrets-* >>letters
		(($(sort -u letters | wc -l) == before)) || when=0
		is_gone "$RUN_PID"
	} 2>/dev/null
	when=0
	touch letters
	eventually call_and_kill
	ends_with 0 "$RUN_PID"
	near "$(<out/last.txt)" "$ABC" "$BOUND"
	same "$(sort -u letters | wc -l)" 5
	(($(wc -l <kills) >= 5))
}

@test "a restored state cannot redo a secure round, but a new run can" {
	begin a b c
	train --secure --sites a,b,c --rounds 1
	fl-state backup backup
	train --secure --sites a,b,c --rounds 2
	cp -r backup/. .
	run -75 train --secure --sites a,b,c --rounds 2
	matches "$output" "*the site has voted in round 2 already; redoing a secure round takes a new --run*"
	same "$(wc -l <a.calls)" 2
	train --secure --sites a,b,c --rounds 1 --run new --out new
}

@test "a --secure site lets nothing out for a plain run, and sets the threshold with --min-sites" {
	begin a b c
	for id in a b c; do eventually server_shows "id=$id online=yes connected=yes"; done
	for workflow in "fedavg --rounds 1" "cyclic --rounds 1" "swarm --rounds 1 --private" evaluate; do
		# shellcheck disable=SC2086 # The words are arguments.
		run -75 train --where id=a --workflow $workflow
		matches "$output" "*a failed to *: the site lets out only the boxes of fl-run --secure*"
	done
	refuses 77 "a takes part in secure runs only; give --secure" train --sites a --rounds 1 --run named
	run_command --start a --rounds 1 --run offer --out out --secure --sites a,b,c
	run -75 "${RUN[@]}"
	matches "$output" "*a failed to offer: the site lets out only*"
	[[ ! -e a.calls ]]
	run -1 item 'from=a model='
	refuses 75 "too few clients: 2 eligible, 3 needed*" train --secure --sites a,b --rounds 1 --run two --wait 0
	refuses 64 "--secure: a cohort of 2 is too small*" train --secure -k 2 --rounds 1 --run two
	site d --secure --min-sites 4
	echo 'exit 3' >a.hook
	run -75 train --secure --sites a,b,c,d --rounds 1 --run four
	matches "$output" "*3 ok of the 4 needed*"
}

@test "an update that no box can hold fails its site, which names the cause" {
	begin a b c d
	echo 'echo 1e12 >"$FL_OUTPUT"; echo samples=1; exit' >d.hook
	refuses 0 "d failed to train: FL_OUTPUT: element 0 is too large for a sum of 4" train --secure --sites a,b,c,d --rounds 1
	echo 'echo 1 >"$FL_OUTPUT"; echo weight=0.5; exit' >d.hook
	refuses 0 "d failed to train: *needs a whole weight*not 0.5" train --secure --sites a,b,c,d --rounds 2
	near "$(<out/last.txt)" "2 * $ABC" "2 * $BOUND"
}

@test "a secure budget is charged at the rate 1, and a sample that is too small releases noise alone" {
	begin a b c
	train --secure --sites a,b,c --rounds 2 --sample-rate 1e-9 --clip 1 --noise 5 --epsilon 2 --delta 1e-5 --ledger ledger
	same "$(fl-budget --charges ledger --fields sample_rate | xargs)" "sample_rate=1 sample_rate=1"
	[[ ! -e a.calls && $(<out/last.txt) != 0 ]]
}

@test "what a secure sum cannot serve is refused" {
	issue a
	export FL_SERVER=./none
	for option in "--fastest 2" "--reduce true" --skip-bad; do
		# shellcheck disable=SC2086 # The words are arguments.
		refuses 64 "${option% *}* does not go with --secure" train --secure --rounds 1 $option
	done
	refuses 64 "--ledger with --server needs --sites or --population" train --rounds 1 --clip 1 --epsilon 1 --delta 1e-5 --ledger ledger
	refuses 64 "--noise with --secure needs --ledger" train --secure --rounds 1 --clip 1 --noise 1
	refuses 64 "--secure needs --op mean|sum, not median" train --secure --rounds 1 --op median
	refuses 64 "--secure needs --workflow fedavg, not swarm" train --secure --rounds 1 --workflow swarm
	refuses 64 "--secure needs --server" fl-run --secure --rounds 1 --model first.txt --out out -- true
	refuses 77 "a.kit: --secure needs an admin's kit" fl-run --secure --rounds 1 --model first.txt --out out --server ./none --kit a.kit
	refuses 64 "--secure: nothing can be signed without --kit" fl-site --name b --secure -- true
	refuses 64 "--model does not go with --secure" once a --secure --model first.txt
	refuses 64 "--min-sites: *" once a --min-sites 1
}
