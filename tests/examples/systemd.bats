#!/usr/bin/env bats
# examples/systemd, and the crontab that calls a server.
load ../common/helpers
load ../common/cron

UNITS=$ROOT/examples/systemd

@test "the units pass systemd-analyze verify" {
	command -v systemd-analyze || skip "needs systemd"
	for unit in "$UNITS"/*.{service,timer}; do
		sed "s|^ExecStart=|&$FL_BUILD/bin/|" "$unit" >"${unit##*/}"
	done
	run -0 systemd-analyze verify --man=no ./*
	[[ $output != *flpipe* ]] # Unknown keys are only warned of.
}

# The hub and three sites: one connected, one on a timer and one under cron.
federate() {
	command_of() { sed -n "s|/etc/flpipe/||; s|%i|study|g; s|^ExecStart=||p" "$UNITS/flpipe-$1.service"; }
	as_unit() { # shellcheck disable=SC2046 # One word for each variable.
		env -C "$2" $(<"$UNITS/site.env") sh -c "exec $(command_of "$1")"
	}

	ip link set lo up
	echo '127.0.0.1 hub.example.org' >hosts
	mount --bind hosts /etc/hosts
	as_unit server . 2>server.log &
	as_unit site ../connected &
	as_unit run@ . &
	local run=$!
	while kill -0 "$run" 2>/dev/null; do
		as_unit site-once ../timed
		cron_minute crontab.fl-site &>>mail
	done
	wait "$run"
}

@test "the units' commands and the crontab train together over TLS, and cron mails nothing" {
	needs_namespaces
	enter_cron_home
	mkdir ../connected ../timed
	for site in connected timed; do cp -r train data "../$site"; done
	fl-keys init ca
	fl-keys issue ca hub --role server --host hub.example.org -o hub.kit
	for file in "$UNITS"/*.options; do
		sed 's|/etc/flpipe/||' "$file" | tee {.,../connected,../timed}/"${file##*/}" >/dev/null
	done
	fl-keys issue ca lead --role admin -o lead.kit
	fl-keys issue ca c1 -o ../connected/site.kit
	fl-keys issue ca c2 -o ../timed/site.kit
	fl-keys issue ca c3 -o site.kit

	export UNITS
	export -f federate cron_minute as_cron
	spawn unshare --net --mount bash -ec federate
	wait $!
	same "$(<mail)" ""
	fl-run --state alone.state --sites c1,c2,c3 --rounds 2 --model models/0.safetensors --out alone -- ./train
	cmp {study,alone}/last.safetensors
}
