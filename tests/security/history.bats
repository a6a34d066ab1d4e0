#!/usr/bin/env bats
# fl-run --sign and fl-audit.
# shellcheck disable=SC2016 # The trainers and awk expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/secure

audit() { fl-audit --ca ca/ca.pem "$@"; }
ENTRY='name="entry study"'
RECEIPT='name="receipt study"'

# A finished run of three rounds at a, b and c, with a copy of its state in "honest".
study() {
	issue a b c
	weigh_sites
	serve
	sites a b c
	train --run study --sites a,b,c --rounds 3 --sign --keep-updates "$@"
	cp fl.state honest
}

# edited SED...: make the state the honest one, as sed changes it.
edited() {
	sed -E "$@" honest >edited
	exits 1 cmp -s honest edited
	forge fl.state <edited
}

# resigned PATTERN SED KIT: change the line that matches, and sign it anew with the kit.
resigned() {
	grep -E "$1" honest | sed -E "$2" | forge --sign "$3" >resigned
	edited -e "/$1/{r resigned" -e 'd}'
}

@test "every round of an honest run is recomputed, in each workflow, from copies alone" {
	study --optimizer adam --clip 50 --noise 0.1 --noise-seed 3
	train --run ring --workflow cyclic --order random --sites a,b,c --rounds 2 --sign --keep-updates --out ring --private
	train --run swarm --workflow swarm --op median --sites a,b,c --rounds 2 --sign --keep-updates --out swarm
	mkdir board
	cp -r fl.state ca/ca.pem out ring swarm board
	cd board
	rm -r ./*/.models
	find . -type f -exec cksum {} + >../before
	run -0 --separate-stderr fl-audit --ca ca.pem --run study --recompute --out out
	same "$stderr" ""
	matches "$output" "Run          study: *Signed by    lead*Rounds       3, from 20*op=mean*optimizer=adam*
Took part    a: 3 rounds, * weight of 1
Took part    b: 3 rounds, * weight of 10
Took part    c: 3 rounds, * weight of 1000
Last model   SHA-256 $(sha256sum <out/last.txt | cut -c -64)*Recomputed   3 of 3 rounds*"
	for name in ring swarm; do
		matches "$(fl-audit --ca ca.pem --run $name --recompute --out $name --dir ../b.site)" \
			"*Recomputed   2 of 2 rounds*2 updates counted, and 0 did not"
	done
	same "$(fl-audit --ca ca.pem | grep -c '^Run ')" 3
	refuses 64 "several signed runs; name one with --run" fl-audit --ca ca.pem --out out
	find . -type f -exec cksum {} + | diff - ../before
}

@test "a run of local trainers is signed too, folders and partial updates included" {
	issue
	make-model model/ w:F32:3=1,2,3 head:F32:1=5
	echo '{}' >model/config.json
	fl-run --no-sync --kit lead.kit --sign --keep-updates --sites a,b/c --rounds 2 --model model/ --only w --out out \
		-- sh -c 'make-model "$FL_OUTPUT/" w:F32:3=$FL_ROUND,${#FL_ID},0 head:F32:1=$FL_ROUND; echo samples=${#FL_ID}'
	matches "$(audit --recompute --out out)" "*no client signed its receipts*Recomputed   2 of 2 rounds*"
	echo '{"a":1}' >out/rounds/1/config.json
	refuses 65 "round 1: out/rounds/1/: not the result that the history names" audit --out out
}

@test "an entry that is changed, dropped, swapped, replayed or signed by a site is named" {
	study
	edited "/$ENTRY.* round=2 /s/rule=\"op=mean\"/rule=\"op=sum\"/"
	refuses 65 "fl.state:*: run study: round 2: its entry: it was changed after it was signed" audit
	edited "/$ENTRY.* round=3 /d"
	refuses 65 "run study: round 3: its entry is missing" audit
	edited "/$ENTRY.* round=1 /d"
	refuses 65 "round 1: a receipt: it is out of place, or an entry before it is missing" audit
	edited "/$ENTRY/d; /$RECEIPT/d"
	refuses 65 "round 0: its entry is missing" audit
	edited -e "/$ENTRY.* round=1 /{h;d}" -e "/$ENTRY.* round=2 /G" -e "/$RECEIPT.* round=2 /d"
	refuses 65 "round 1: its entry: it is missing, and that of round 2 is in its place" audit
	edited "/$ENTRY.* round=0 /p"
	refuses 65 "round 1: its entry: it is missing, and that of round 0 is in its place" audit
	edited "/$ENTRY.* round=2 /s/receipts=[0-9a-f]*,/receipts=/"
	refuses 65 "round 2: the entry's list of receipts was changed" audit
	resigned "$ENTRY.* round=3 " '' a.kit
	refuses 65 "round 3: its entry: it is signed by a, whose role is site and not admin" audit
	resigned "$ENTRY.* round=3 " 's/op=mean/op=sum/' lead.kit
	refuses 65 "round 3: its entry: its rule is not the plan's, but op=sum" audit
	resigned "$ENTRY.* round=1 " 's/ base=/ params=x base=/' lead.kit
	refuses 65 "round 2: its entry: it does not follow the entry before it" audit
	resigned "$ENTRY.* round=3 " 's/ time=[^ ]*/ time=4000000000/' lead.kit
	refuses 65 "round 3: its entry: the kit of lead was not valid at 2096-*" audit

	cp honest fl.state
	fl-keys init other
	refuses 65 "round 0: its entry: the certificate of lead is from another authority" fl-audit --ca other/ca.pem
	sed -i 's/weight=10 /weight=99 /' fl.state
	refuses 65 "fl.state:*: damaged" audit
}

@test "a receipt or certificate that is changed, dropped, swapped or replayed is named" {
	study
	edited "/$RECEIPT.* round=2 id=b /s/weight=10 /weight=99 /"
	refuses 65 "round 2: receipt 2 of its 3 is missing or was changed" audit
	edited "/$RECEIPT.* round=3 id=c /d"
	refuses 65 "round 3: receipt 3 of its 3 is missing or was changed" audit
	edited -e "/$RECEIPT.* round=1 id=a /{h;d}" -e "/$RECEIPT.* round=2 id=a /x"
	refuses 65 "round 1: receipt 1 of its 3 is missing" audit
	edited "/$RECEIPT.* round=2 id=a /p"
	refuses 65 "round 2: a receipt is repeated" audit
	edited -e "/$RECEIPT.* round=1 id=a /h" -e "/$RECEIPT.* round=2 id=a /G"
	refuses 65 "round 2: a receipt: it is out of place" audit
	edited "/$RECEIPT.* round=2 id=b /s/ signature=.*//"
	refuses 65 "round 2: the receipt of b: it is not signed" audit
	edited "/$RECEIPT.* round=2 id=b /s/ signature=.*/ $(grep "$RECEIPT.* round=1 id=b " honest | grep -o 'signature=.*' | sed 's,/,\\/,g')/"
	refuses 65 "round 2: the receipt of b: it was changed after it was signed" audit
	edited '/name="certificate .* id=c /d'
	refuses 65 "round 1: the receipt of c: its signer's certificate is missing" audit
}

@test "an update or model that is changed, dropped or swapped is named" {
	study --optimizer avgm
	cp -r out good
	restore() { rm -r out && cp -r good out; }
	echo 7 >out/updates/2/b.txt
	refuses 65 "round 2: out/updates/2/b.txt: not the update that the history names" audit --recompute --out out
	restore
	cp good/updates/3/a.txt out/updates/3/c.txt
	cp good/updates/3/c.txt out/updates/3/a.txt
	refuses 65 "round 3: out/updates/3/a.txt: not the update" audit --recompute --out out
	for fault in "rounds/0.txt: not the base" "rounds/2.txt: not the result" \
		"resume/moments-1.safetensors: not the moments" "last.txt: not the result of the last round"; do
		restore
		cp good/rounds/1.txt "out/${fault%%:*}"
		refuses 65 "out/$fault" audit --recompute --out out
	done
	restore
	rm out/last.txt
	refuses 65 "out/last.txt: it is gone" audit --out out
	restore
	rm out/updates/2/a.txt
	run -65 --separate-stderr audit --recompute --out out
	matches "$output" "*but some are gone*Recomputed   2 of 3 rounds*"
	matches "$stderr" "*round 2 cannot be recomputed: some of its files are gone*round 2: out/updates/2/a.txt: it was kept, and is gone"
}

@test "a coordinator that signs a wrong result is caught by recomputing, and by the sites" {
	study
	echo 666 | tee out/last.txt >out/rounds/3.txt
	resigned "$ENTRY.* round=3 " "s/ result=[^ ]*/ result=$(sha256sum <out/last.txt | cut -c -64)/" lead.kit
	audit --out out >/dev/null
	refuses 65 "round 3: its updates do not give the result that its entry names" audit --recompute --out out
	refuses 65 "round 3: the history was rewritten: a.site/runs/study/receipts has seen another entry" audit --dir a.site
}

@test "only a site's copy shows a history that was cut, done again or replaced" {
	study
	fl-state upto 1 -o cut.state
	matches "$(audit -s cut.state)" "*Rounds       1,*none was given*"
	refuses 65 "the history was cut: it ends at round 1, but a.site/runs/study/receipts has seen round 2" audit -s cut.state --dir a.site
	cp -r a.site first.site
	mv cut.state fl.state
	train --run study --sites a,b,c --rounds 3 --sign --keep-updates
	audit --recompute --out out >/dev/null
	refuses 65 "round 2: the history was rewritten" audit --dir a.site
	refuses 65 "round 2: the history has a receipt of a that first.site/runs/study/receipts lacks" audit --dir first.site
	train -s new.state --out new --run study --sites a,b,c --rounds 1 --sign
	run -65 audit -s new.state --dir first.site
	cp -r first.site idle.site
	sed -i /flpipe-receipt/d idle.site/runs/study/receipts
	refuses 65 "round 1: the history has a receipt of a that idle.site/* lacks" audit -s honest --dir idle.site
	sed -i '2s/weight=1 /weight=2 /' first.site/runs/study/receipts
	refuses 65 "first.site/runs/study/receipts:2: it was changed after it was signed" audit -s honest --dir first.site
}

@test "a site hears of an update that did not count, and of a result that is not the run's" {
	issue a b
	echo '[ "$FL_ROUND" != 1 ] || { ./add.plain 10; echo samples=1 duration=99; exit; }' >b.hook
	sed '/hook/d' add >add.plain
	chmod +x add.plain
	serve
	sites a b
	train --run study --sites a,b --rounds 2 --sign --after 'exit 0' --quorum 2 --fastest 1
	run -0 --separate-stderr audit --dir b.site
	matches "$stderr" "*round 1: b sent an update that did not count*"
	echo 5 >b.site/runs/study/last.txt
	run -65 --separate-stderr audit --dir b.site
	matches "$stderr" "*b.site/runs/study/last.txt: not the result of any round of run study"
}

@test "rounds that cannot be recomputed are named, and the summary gives each epsilon" {
	issue a b c
	serve
	site a --clip 1 --noise 5 --epsilon 9 --delta 1e-6 --ledger a.ledger
	sites b c
	train --run study --sites a,b,c --rounds 2 --sign --secure --clip 1 --epsilon 4 --delta 1e-5 --ledger ledger
	run -1 --separate-stderr audit --recompute --out out --dir a.site
	matches "$stderr" "*round 1 cannot be recomputed: its updates were masked*round 2 cannot*not every round*"
	matches "$output" "*masked their updates*epsilon $(fl-budget ledger --fields epsilon | cut -d= -f2) at delta 1e-05 *of a budget of 4
Took part    a: *own epsilon $(fl-budget a.ledger --fields epsilon | cut -d= -f2) at delta 1e-06
Took part    b: 2 rounds, reporting a mean weight of 1
*Recomputed   0 of 2*"
	local here=(fl-run --no-sync --kit lead.kit --sign --sites x --rounds 1 --model first.txt)
	"${here[@]}" --run unkept --out unkept -- ./add 1
	"${here[@]}" --run noisy --out noisy --keep-updates --clip 1 --noise 1 -- ./add 1
	"${here[@]}" --run hook --out hook --keep-updates --reduce 'fl-allreduce --from - -o "$FL_OUTPUT"' -- ./add 1
	for case in "unkept:it ran without --keep-updates" "noisy:its noise is secret" "hook:a program"; do
		run -1 --separate-stderr audit --run "${case%%:*}" --recompute --out "${case%%:*}"
		matches "$stderr" "*round 1 cannot be recomputed: ${case#*:}*"
	done
}

@test "compacting and erasing keep a history checkable, and refund no budget" {
	study
	fl-state compact --keep-rounds 0
	exits 1 grep -q '^@=report round=1 ' fl.state
	train --run study --sites a,b,c --rounds 4 --sign --keep-updates
	matches "$(audit --recompute --out out --dir b.site)" "*Recomputed   4 of 4*4 updates counted*"
	card=$(grep -o 'id=b card=.*' fl.state | cut -c 30-)
	fl-state erase b >/dev/null
	exits 1 grep -qF -e id=b -e "$card" -e weight=10\  fl.state
	fl-state compact --keep-rounds 0
	train --run study --sites a,c --rounds 5 --sign --keep-updates
	run -1 --separate-stderr audit --recompute --out out --dir b.site
	matches "$output" "*c: 5 rounds*erased since: 4 updates*Recomputed   1 of 5*4 updates counted, and 0 did not"
	matches "$stderr" "*round 4 cannot be recomputed: a client's receipt was erased*"

	local budgeted=(fl-run -s budget.state --no-sync --kit lead.kit --sign --model first.txt --out budget --clip 1
		--noise 2 --epsilon 3 --delta 1e-5 --ledger ledger)
	"${budgeted[@]}" --sites x,y --rounds 2 -- ./add 1
	before=$(audit -s budget.state | grep ^Privacy)
	fl-state -s budget.state erase y >/dev/null
	fl-state -s budget.state compact --keep-rounds 0
	same "$(audit -s budget.state | grep ^Privacy)" "$before"
	run -77 "${budgeted[@]}" --sites x --rounds 3 -- ./add 1
}

@test "a history outlives kills, a compaction in mid-round and the renewal of every kit" {
	issue a b
	serve
	sites a
	once b
	start_training --run study --sites a,b --rounds 3 --sign --keep-updates --optimizer adam
	eventually grep -qs "$RECEIPT" fl.state
	end "$RUN_PID"
	fl-state compact --keep-rounds 0
	end "${SITE_PID[a]}"
	fl-keys issue ca a -o a.kit
	fl-keys issue ca lead --role admin -o lead.kit
	sites a b
	kill_later_each_time "${RUN[@]}"
	same "$(grep -c "$ENTRY" fl.state) $(grep -c 'name="certificate ' fl.state)" "4 5"
	matches "$(audit --recompute --out out --dir a.site)" "*Recomputed   3 of 3*3 updates counted, and 0 did not"
}

@test "a steered rule shows, and a run that went back a round or signed nothing is no fault" {
	issue
	local here=(fl-run --no-sync --kit lead.kit --sites x --model first.txt --out out --clip 1 --best max)
	run -69 fl-run --kit lead.kit --sign --run away --rounds 1 --model first.txt --out away --server ./none --connect-timeout 0
	run -75 "${here[@]}" --run unsigned --rounds 1 --sign -- false
	"${here[@]}" --run unsigned --rounds 1 -- ./add 1
	for after in "" --after=true "--after=echo a=1"; do
		"${here[@]}" -s steered.state --sign ${after:+"$after"} --before 'echo fl_clip=$FL_ROUND' --rounds 3 --save-every 1 -- ./add 9
		fl-state -s steered.state upto 1 -o back.state
		"${here[@]}" -s back.state --sign --rounds 2 -- ./add 9
		matches "$(audit -s back.state --out out)" "*Rounds       2,*clip=1"$'\n'"Privacy*Best model   that of round 2;*"
		matches "$(audit -s steered.state)" "*2 rounds had another clip or rate*"
		rm -r out ./{back,steered}.state*
	done
	"${here[@]}" --sign --rounds 1 -- ./add 1
	same "$(audit | grep -c '^Run ')" 1
}

@test "a signed cyclic run goes on after losing its store, and a site keeps no stale best model" {
	issue a b
	serve
	sites a
	train --run ring -s earlier.state --out earlier --sites a --rounds 1 --best min
	once b
	start_training --run ring --workflow cyclic --sites a,b --rounds 1 --sign --keep-updates
	eventually has_orders b
	end "$RUN_PID"
	rm -r out/.models
	sites b
	"${RUN[@]}"
	matches "$(audit --recompute --out out --dir a.site)" "*Recomputed   1 of 1*"
	[[ -e a.site/best.txt && ! -e a.site/runs/ring/best.txt ]]
}

@test "with the revocations, a kit counts only until it was revoked" {
	study
	fl-keys revoke ca lead
	cat ca/ca.pem ca/revoked.pem >trust.pem
	fl-audit --ca trust.pem >/dev/null
	resigned "$ENTRY.* round=3 " "s/ time=[^ ]*/ time=$((EPOCHSECONDS + 60))/" lead.kit
	audit >/dev/null
	refuses 65 "round 3: its entry: the kit of lead was not valid at" fl-audit --ca trust.pem
}

@test "a result counts only with a receipt that fits it" {
	issue a
	serve
	once a
	for case in 's/samples=1 /samples=2 /:its receipt: its weight= is not that of the result' \
		's/weight=1 /weight=2 /:its receipt: it was changed after it was signed' \
		's/^receipt=.* round=1 step/round=1 step/:it sent no receipt'; do
		rm -f run.err
		start_training --run study --sites a --rounds 1 --sign
		eventually has_orders a
		kill -STOP "$RUN_PID"
		once a
		rewrite_item 'from=a letter=1\.' "${case%%:*}"
		kill -CONT "$RUN_PID"
		exits 75 wait "$RUN_PID"
		matches "$(<run.err)" "*a failed to train: ${case#*:}*"
	done
}

@test "what cannot be signed or audited is refused before anybody trains" {
	issue a
	local here=(fl-run --sites a --rounds 1 --model first.txt --out out)
	refuses 64 "--sign needs --kit" "${here[@]}" --sign -- ./add 1
	refuses 77 "a.kit: --sign needs an admin's kit" "${here[@]}" --sign --kit a.kit -- ./add 1
	refuses 64 "--keep-updates needs --sign" "${here[@]}" --keep-updates -- ./add 1
	here+=(--kit lead.kit --sign)
	refuses 64 "--keep-updates does not go with --secure" "${here[@]}" --keep-updates --secure --server ./fl.sock
	refuses 64 "--private with --workflow swarm does not go with --keep-updates" "${here[@]}" --keep-updates --private --workflow swarm --server ./fl.sock
	refuses 64 "--sign does not go with --workflow evaluate" fl-run --workflow evaluate --sign --model first.txt --out out -- ./add
	[[ ! -e fl.state ]]
	serve
	sites b
	refuses 64 "--sign: b has no kit" train --sites b --rounds 1 --sign
	[[ ! -e b.calls ]]
	train --run plain --sites b --rounds 1
	refuses 65 "run plain began with the rule" train --run plain --sites b --rounds 2 --sign
	refuses 65 "it has no signed history of run plain" audit --run plain
	refuses 65 "first.txt: not a CA's certificate" fl-audit --ca first.txt
	refuses 64 "--recompute needs --out" audit --recompute
}

@test "version 1 of a history opens" {
	cp -r "$DATA/formats/history-1/." .
	matches "$(fl-audit --ca ca.pem --recompute --out out --dir a.site)" "*Recomputed   2 of 2*2 updates counted*"
}
