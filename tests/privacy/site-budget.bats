#!/usr/bin/env bats
# A site's own privacy budget.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/secure

QUIET=(--clip 4 --noise 0.001 --epsilon 1e8 --delta 1e-5 --ledger ledger)

@test "a site clips and noises its update in any workflow, and sends the weight 1 alone" {
	weigh_sites
	issue a b c
	serve
	site c "${QUIET[@]}"
	sites a b
	train --sites a,c --rounds 1
	near "$(<out/last.txt)" "(1 + 4) / 2" 0.02
	matches "$(grep '^@=report.* id=c ' fl.state)" "@=report round=1 id=c status=ok weight=1 xxh3=*"
	train --sites c --rounds 1 --workflow cyclic --clip 50
	near "$(<out/last.txt)" 4 0.04
	train --sites a,b,c --rounds 1 --run secure --secure
	near "$(<out/last.txt)" "(1 + 100 + 4) / 12" 0.004
	echo 5 >first.txt
	train --sites c --rounds 1 --run deltas --deltas
	near "$(<out/last.txt)" 9 0.04
	same "$(fl-budget --charges ledger --fields run,sample_rate | xargs)" \
		"run=fedavg sample_rate=1 run=cyclic sample_rate=1 run=secure sample_rate=1 run=deltas sample_rate=1"
}

@test "its noise has the deviation Z x C, and its integers and metadata are the base's" {
	serve
	make-model --metadata note=base first.safetensors w:F64:40000=0 n:I64:1=5
	make-model --metadata note=marker trained.safetensors w:F64:40000=0 n:I64:1=424242
	echo 'cp trained.safetensors "$FL_OUTPUT"; echo samples=3 loss=0.5; exit' >a.hook
	site a --clip 2 --noise 3 --epsilon 2 --delta 1e-5 --ledger ledger
	fl-run --no-sync --server "$FL_SERVER" --model first.safetensors --out out --rounds 1
	near "$(fl-model cat out/last.safetensors w | deviation)" 6 0.18
	same "$(fl-model cat out/last.safetensors n)" 5
	run -1 grep -r 'marker\|loss=' out fl.state
}

@test "it refuses to evaluate, to offer and to overspend, and sends noise alone if its trainer fails" {
	serve
	site a --model first.txt --clip 1 --noise 3 --epsilon 2 --delta 1e-5 --ledger ledger
	run -75 train --workflow evaluate --sites a
	matches "$output" "*a failed to evaluate: the site keeps a privacy budget*"
	run_command --start a --rounds 1 --run offer --out out
	run -75 "${RUN[@]}"
	matches "$output" "*a failed to offer: the site keeps a privacy budget*"
	echo 'echo "reason=marker"; exit 42' >a.hook
	run -75 train --rounds 3
	matches "$output" "*round 3: a failed to train: ledger: over budget*"
	same "$(outcomes 2) $(outcomes 3) $(xargs <a.calls)" "a=ok a=failed train 1 train 2"
	grep -q 'round 1: sending noise alone: the trainer exited with status 42: marker' a.err
	run -1 grep -r marker fl.state spool <(fl-status --server "$FL_SERVER")
}

@test "an update that was stored before the site had its budget, or --secure, does not leave" {
	issue c
	echo 'touch began; until [ -e go ]; do sleep 0.01; done' >c.hook
	for run in guarded secure; do
		serve
		site c
		start_training --rounds 1 --run $run
		eventually test -e began
		end "$FL_SERVER_PID"
		touch go
		eventually grep -q ^result= c.site/.fl-site/runs/$run
		end "${SITE_PID[c]}"
		serve
		if [[ $run == guarded ]]; then
			site c "${QUIET[@]}"
			ends_with 0 "$RUN_PID"
			near "$(<out/last.txt)" 4 0.04
		else
			site c --secure
			ends_with 75 "$RUN_PID"
			grep -q 'lets out only the boxes' run.err
		fi
		end "${SITE_PID[c]}"
		end "$FL_SERVER_PID"
		rm began go
	done
}

@test "a site's mark of version 1 keeps holding it to its ledger" {
	serve
	mkdir -p c.site/.fl-site
	cp "$DATA/formats/ledger-mark-1" c.site/.fl-site/ledger-mark
	cp "$DATA/formats/ledger-1.key" ledger.key
	head -n -2 "$DATA/formats/ledger-1" >ledger
	set -- --clip 1 --noise 1 --epsilon 3 --delta 1e-5 --ledger ledger
	refuses 65 "ledger: *older*" once c "$@"
	cp "$DATA/formats/ledger-1" ledger
	once c "$@"
}

@test "kills cost it one charge, and an older or missing ledger is refused" {
	serve
	once c "${QUIET[@]}"
	cp ledger old-ledger
	start_training --rounds 1
	eventually has_orders c
	site_command c --once "${QUIET[@]}"
	kill_later_each_time "${COMMAND[@]}"
	eventually has_orders c
	once c "${QUIET[@]}"
	ends_with 0 "$RUN_PID"
	same "$(fl-budget --charges ledger | wc -l)" 1
	mv old-ledger ledger
	refuses 65 "ledger: *older*" once c "${QUIET[@]}"
	rm ledger ledger.key
	refuses 66 "ledger: *" once c "${QUIET[@]}"
	refuses 64 "--ledger needs --noise" once c --clip 1 --epsilon 1 --delta 1e-5 --ledger ledger
	refuses 64 "--clip needs --ledger" once c --clip 1 --noise 1
}
