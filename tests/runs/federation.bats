#!/usr/bin/env bats
# Whole federations: across networks, under chaos, and at size.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites

DIGITS=$ROOT/examples/digits

deal_digits() {
	ln -s "$FL_BUILD/examples/digits/train" train
	"$DIGITS/deal" "$1" >clients.csv
	./train --init 0.safetensors
}

has_own_network() { [[ -e /proc/$1/ns/net && ! /proc/$1/ns/net -ef /proc/self/ns/net ]]; }

# new_host: a network namespace that ends with the test. Its id is HOST.
new_host() {
	spawn unshare --net sleep 600
	HOST=$!
	eventually has_own_network "$HOST"
}

on() { nsenter --net --target "$@"; }

# wire_to_hub N: a new host with a cable of its own. The hub does not forward, so it reaches no other.
wire_to_hub() {
	new_host
	on "$HUB" ip -batch - <<-END
		link add to$1 type veth peer name eth0 netns $HOST
		address add 10.7.$1.1/24 dev to$1
		link set to$1 up
	END
	on "$HOST" ip -batch - <<-END
		address add 10.7.$1.2/24 dev eth0
		link set eth0 up
		route add default via 10.7.$1.1
	END
}

@test "every workflow works across separate networks over mutual TLS, and the digits reach 90%" {
	needs_namespaces
	deal_digits 3
	issue c1 c2 c3
	fl-keys issue ca hub --role server --host 10.7.0.1 -o hub.kit
	new_host
	HUB=$HOST
	on "$HUB" ip -batch - <<<$'link set lo up\naddress add 10.7.0.1/32 dev lo'
	spawn nsenter --net --target "$HUB" fl-serve -q --no-sync --listen 10.7.0.1:7411 --kit hub.kit
	for n in 1 2 3; do
		wire_to_hub $n
		local own=(--model 0.safetensors)
		((n < 3)) || own=()
		spawn nsenter --net --target "$HOST" fl-site --no-sync --server 10.7.0.1:7411 \
			--kit c$n.kit "${own[@]}" -- ./train
	done
	wire_to_hub 4
	lead() { on "$HOST" fl-run --no-sync --server 10.7.0.1:7411 --kit lead.kit --sites c1,c2,c3 "$@"; }

	for workflow in fedavg cyclic swarm; do
		lead --workflow $workflow --rounds 20 --model 0.safetensors --out $workflow
		matches "$workflow $(./train --evaluate $workflow/last.safetensors test)" "* metric=0.9*"
	done
	run -75 lead --workflow evaluate --model swarm/last.safetensors --site-models --out scores
	same "$(cut -f 1,3 scores/evaluation.tsv | uniq -c | xargs)" \
		"1 model status 3 swarm/last.safetensors ok 3 site:c1 ok 3 site:c2 ok 3 site:c3 failed"
	same "$(grep -c 'failed.*the site has no model of its own$' scores/evaluation.tsv)" 3
}

@test "fedavg gives the same bytes through the server, on one machine and as a pipeline" {
	deal_digits 6
	serve
	while IFS=, read -r id samples; do
		spawn fl-site --no-sync --name "$id" "samples=$samples" -- ./train
	done < <(tail -n +2 clients.csv)
	local options=(--rounds 4 -k 3 --min 6 --seed 1 --model 0.safetensors)
	fl-run -s remote.state "${options[@]}" --out remote --server "$FL_SERVER"
	fl-register -s local.state clients.csv
	fl-run -s local.state "${options[@]}" --out local -- ./train
	fl-register clients.csv
	for round in 1 2 3 4; do
		fl-select -k 3 --round $round --seed 1 | xargs -n 1 ./train $((round - 1)).safetensors |
			fl-feedback --round $round --close | fl-allreduce --from - -o $round.safetensors
	done
	cmp remote/last.safetensors 4.safetensors
	cmp local/last.safetensors 4.safetensors
}

@test "the walk-through for three hospitals works as written" {
	needs_namespaces
	outside_bats "$ROOT/tests/manual/try" "$ROOT/examples/hospitals/README.md"
}

@test "kills at random moments change no byte, and leave no trainer" {
	run -0 "$ROOT/tests/chaos/kills" 1 2 3
	matches "${lines[-1]}" "3 of 3 runs gave the same bytes, through * kills"
}

@test "restores, lost files, full disks and cut links change no byte" {
	needs_namespaces
	run -0 "$ROOT/tests/chaos/mishaps" 1 2 3
	matches "${lines[-1]}" "3 of 3 runs gave the same bytes, through * mishaps and * refusals"
}

@test "200 sites complete a run, and the spool does not grow with the rounds" {
	serve -q
	cat >copy <<-'END'
		#!/bin/sh
		echo "$FL_ROUND.$1" >"$FL_OUTPUT"
		[ "$1" != 0 ] || find spool/mail/items -type f | wc -l >>held
		echo samples=1
	END
	chmod +x copy
	spawn sh -c 'for n in $(seq 0 199); do fl-site --no-sync --connect-timeout 1m --name s$n -- ./copy $n & done; wait'
	train --min 200 --rounds 4
	same "$(fl-status --rounds --fields ok | uniq -c | xargs)" "4 ok=200"
	cmp out/last.txt s199.site/last.txt
	# At the most, one round's orders, results and updates, and its model.
	(($(sort -n held | tail -n 1) <= 601))
	is_empty spool/mail/items
}

@test "neither the spool nor a site's folder grows over many rounds" {
	serve -q
	echo 'find spool/mail/items ?.site/.fl-site/models -type f | wc -l >>held' >a.hook
	sites a b
	train --workflow swarm --sites a,b --rounds 30
	(($(sort -n held | tail -n 1) < 30))
}

@test "a model of 72 MiB passes through processes of under 64 MiB" {
	[[ -z ${FL_SANITIZED-} ]] || skip "sanitizers void the measure"
	issue a
	serve
	make-model big.safetensors w:F32:18M=1
	spawn fl-site --no-sync --kit a.kit -- sh -c 'cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1'
	local site=$! pid
	run_command --private --rounds 1 --model big.safetensors --out out
	within_memory 64 "${RUN[@]}"
	for pid in $site "$FL_SERVER_PID"; do
		(($(awk '/VmHWM/ { print $2 }' "/proc/$pid/status") < 65536))
	done
}

@test "fedbuff goes on past a site that is frozen, through a kill, and counts each task once" {
	serve
	echo 'sleep 600' >c.hook
	echo '[ $FL_ROUND -lt 6 ] || { touch held; until [ -e go ]; do sleep 0.02; done; }' | tee a.hook >b.hook
	sites a b c
	set -- --workflow fedbuff --sites a,b,c --buffer 1 --max-staleness 3 --rounds 16 --task-time 1h
	start_training "$@"
	eventually test -e held
	(($(item ' model=' | wc -l) <= 8))
	end "$RUN_PID"
	touch go
	same "$(train "$@" 2>&1)$(<run.err)" ""
	same "$(fl-status --reports --fields status | grep -c ok) $(grep -o '^@=chosen.*task=.*' fl.state | sed 's/.*task=//' | sort | uniq -d)" "16 "
	same "$(fl-status --reports --fields id,status | grep -c 'id=c status=late')" 4
	cmp out/last.txt c.site/last.txt
}
