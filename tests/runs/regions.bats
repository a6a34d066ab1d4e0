#!/usr/bin/env bats
# fl-run as a trainer of another run: --summary and --as-trainer.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites

# The result depends on the model, the site, the round, the parameter and the kept state.
write_leaf() {
	cat >leaf <<-'END'
		#!/bin/sh
		[ ! -e "$FL_ID.hook" ] || . "./$FL_ID.hook"
		echo "$FL_ID" >>calls
		echo x | cat - "$FL_KEPT"/n >"$FL_KEEP/n" 2>/dev/null
		awk -v n="$(wc -l <"$FL_KEEP/n")" -v id="${FL_ID#s}" \
			"{ printf \"%.17g\", sin(\$1 + id) + n + $FL_ROUND / $FL_ROUNDS + $FL_PARAM_p }" "$FL_MODEL" >"$FL_OUTPUT"
		echo "samples=$((${FL_ID#s} * 7)) loss=${FL_ID#s}"
	END
	chmod +x leaf
}

start_gateway() {
	spawn fl-site --no-sync --name "$1" -- sh -c 'echo $$ >"$FL_ID.pid"; exec "$@"' - \
		fl-run --no-sync --as-trainer --server "./$1.sock" --sites "$2" -s "$1.state" --out "$1.out" 2>>"$1.err"
	SITE_PID[$1]=$!
}

start_region() {
	local id
	spawn fl-serve -q --no-sync --listen "./$1.sock" --spool "$1.spool"
	for id in ${2//,/ }; do spawn fl-site --no-sync --server "./$1.sock" --name "$id" -- ./leaf; done
	start_gateway "$@"
}

hold() { echo "[ \$FL_ROUND != $2 ] || { touch held-$2; until [ -e go-$2 ]; do sleep 0.02; done; }" >"$1.hook"; }

@test "two regions of three give the flat run's model, through a kill at either level" {
	write_leaf
	set -- --rounds 4 --param p=2
	fl-run "$@" --sites s1,s2,s3,s4,s5,s6 --model first.txt --out flat -s flat.state -- ./leaf
	rm calls
	hold s1 2
	hold s5 3
	serve
	start_region north s1,s2,s3
	start_region south s4,s5,s6
	start_training "$@" --sites north,south
	eventually test -e held-2
	kill -KILL "$(<north.pid)"
	end "$RUN_PID"
	touch go-2
	start_training "$@" --sites north,south
	eventually test -e held-3
	end "${SITE_PID[south]}"
	touch go-3
	start_gateway south s4,s5,s6
	wait "$RUN_PID"
	fl-model diff --tolerance 1e-12 out/last.txt flat/last.txt
	same "$(wc -l <calls) $(fl-status --reports --fields id,ok,samples | sort -u | xargs)" \
		"24 id=north ok=3 samples=42 id=south ok=3 samples=105"
}

@test "the example trains the digits to 90% through two regions" {
	ln -sf "$FL_BUILD/examples/digits/train" train
	run -0 "$ROOT/examples/regions/run"
	matches "$output" 'round=15 id=north ok=3 samples=*round=15 id=south ok=3 *id=test samples=359 * metric=0.9*'
}

@test "--summary prints the last round's report, with the weight of its updates, and again when repeated" {
	set -- fl-run --summary --sites a,b --rounds 2 --model first.txt --out out
	echo 'cp "$FL_MODEL" "$FL_OUTPUT"; echo "samples=1 loss=$FL_ROUND auc=1"; exit' >a.hook
	echo 'cp "$FL_MODEL" "$FL_OUTPUT"; echo "samples=3 loss=6 auc=0.5 weight=9"; exit' >b.hook
	same "$("$@" -- ./add)" "ok=2 samples=4 loss=5 auc=0.625 weight=10"
	same "$("$@" -- false)" "ok=2 samples=4 loss=5 auc=0.625 weight=10"
	matches "$("$@" --run even --unweighted -- ./add)" "* weight=2"
	refuses 64 '--summary does not go with --workflow evaluate' fl-run --summary --workflow evaluate -- ./add
}

# as_trainer ROUND VALUE: give an inner run of a and b a task with this model.
as_trainer() {
	echo "$2" >given.txt
	FL_TASK=train FL_RUN=study FL_RUN_TOKEN=01234567 FL_ROUND=$1 FL_ROUNDS=9 FL_MODEL=given.txt FL_OUTPUT=made.txt \
		fl-run --no-sync --as-trainer --sites a,b --out out "${@:3}" -- ./add 1 >report
	cat made.txt
}

@test "a task is done once, and anew if its round comes again with another model or parameters" {
	same "$(as_trainer 3 10) $(as_trainer 3 10) $(xargs <a.calls)" "11 11 train 3"
	same "$(as_trainer 3 20) $(as_trainer 5 30) $(as_trainer 3 40)" "21 31 41"
	same "$(FL_PARAM_lr=1 as_trainer 3 40) $(wc -l <a.calls)" "41 5"
	matches "$(fl-status --rounds --fields key,ok,param_lr | xargs)" "key=study-01234567/3 ok=2 param_lr=1 key=study-01234567/5 ok=2"
}

@test "a new outer run of an old name gets no old result, and starts the clients afresh" {
	local amount
	echo 'touch "$FL_KEEP/state"' >a.hook
	for amount in 1 500; do
		fl-run --sites region --rounds 2 --model first.txt --out hub -s "$amount.state" -- \
			fl-run --as-trainer --sites a --out out -- ./add "$amount"
		same "$(<hub/last.txt)" $((2 * amount))
	done
}

@test "the outer run's task time reaches the clients, and their work is scaled up once" {
	echo 'echo 0.5 >"$FL_OUTPUT"; echo "work=$(echo "$FL_SECONDS" | sed s/2/0.25/)"; exit' | tee a.hook >b.hook
	fl-run --sites region --rounds 1 --task-time 2 --model first.txt --out hub -s hub.state -- \
		fl-run --as-trainer --sites a,b --out out -- ./add
	same "$(<hub/last.txt)" 2
}

@test "a folder passes through a region, whose sites may sum securely" {
	issue a b c
	serve
	mkdir first
	make-model first/model.safetensors w:F32:2=1,2
	echo '{}' >first/config.json
	echo 'cp -r "$FL_MODEL"/. "$FL_OUTPUT"; make-model "$FL_OUTPUT/model.safetensors" w:F32:2=$1,$FL_ROUND
		echo samples=1; exit' | tee {a,b}.hook >c.hook
	sites a b c
	fl-run --sites region --rounds 2 --model first --out hub -s hub.state -- \
		fl-run --as-trainer --server "$FL_SERVER" --kit lead.kit --secure --sites a,b,c --out out
	same "$(fl-model cat hub/last w | xargs) $(<hub/last/config.json)" "37 2 {}"
}

@test "--as-trainer refuses what belongs to the outer run, and a call from elsewhere" {
	refuses 64 '--as-trainer: FL_TASK is not set;*' fl-run --as-trainer --out out -- true
	export FL_TASK=train FL_RUN=hub FL_RUN_TOKEN=1 FL_ROUND=1 FL_ROUNDS=1 FL_MODEL=in FL_OUTPUT=out
	refuses 64 '--optimizer does not go with --as-trainer*' fl-run --as-trainer --optimizer adam -- true
	refuses 64 '--as-trainer needs --out' fl-run --as-trainer --workflow swarm --server ./fl.sock
	FL_SECONDS=5 refuses 64 '--task-time does not go with --secure' fl-run --as-trainer --secure --server ./fl.sock
	FL_TASK=evaluate refuses 64 '--as-trainer: it can train, but not evaluate' fl-run --as-trainer -- true
}
