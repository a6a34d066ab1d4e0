# What the scripts here share: the digits at three sites, whose trainer's steps depend on its kept
# state unless FORGETFUL is set.
# shellcheck disable=SC2034,SC2154 # The scripts read and set these variables.
ROOT=$(cd "$(dirname "$0")/../.." && pwd)
export FL_BUILD=${FL_BUILD:-$ROOT/build}
export PATH=$FL_BUILD/bin:$FL_BUILD/tests/tools:$PATH FL_SERVER=./fl.sock
unset FL_STATE FL_KIT FL_PROXY
WORKFLOWS=(fedavg cyclic swarm) SITES=(c1 c2 c3) PATIENCE=100
declare -A pids

prepare() {
	top=$(mktemp -d)
	trap 'end_all; rm -rf "$top"' EXIT
	cd "$top" || exit
	"$ROOT/examples/digits/deal" ${#SITES[@]} >/dev/null
	export DIGITS_DATA=$top/data
	"$FL_BUILD/examples/digits/train" --init 0.safetensors
	fl-keys init ca
	fl-keys issue ca lead --role admin -o lead.kit
	for site in "${SITES[@]}"; do fl-keys issue ca "$site" -o "$site.kit"; done
	# It lasts long enough to be hit, and has a child that would outlive it.
	cat >train <<-END
		#!/bin/sh
		sleep 600 &
		trap 'kill -KILL \$!; wait' EXIT
		history=\$(cat "\$FL_KEPT/history" 2>/dev/null)x
		[ -n "\$FORGETFUL" ] || echo "\$history" >"\$FL_KEEP/history" || exit
		sleep 0.01
		DIGITS_STEPS=\$((FL_PARAM_steps + \${#history})) "$FL_BUILD/examples/digits/train"
	END
	chmod +x train
}

# Set the options of the seed's workflow.
choose_workflow() {
	workflow=${WORKFLOWS[seed % 3]}
	options=(--workflow "$workflow") resident=
	case $workflow in
	fedavg) options+=(--optimizer avgm --best max) ;;
	cyclic) options+=(--order random) ;;
	swarm) options+=(--best max) ;;
	esac
}

end() {
	[[ ${pids[$1]-} ]] || return 0
	kill -KILL "${pids[$1]}" || true
	wait "${pids[$1]}" || true
	unset "pids[$1]"
} 2>/dev/null

end_all() { for name in "${!pids[@]}"; do end "$name"; done; }

fail() {
	echo "seed $seed (${options[*]}${resident:+ $resident}): $1"
	tail -n 15 ./*.log
	exit 1
} >&2
