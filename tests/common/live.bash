# What the tests of live calls share. A rank that is started as NAME leaves NAME.out and NAME.err.
# shellcheck disable=SC2034,SC2154 # The tests read these variables, and the helpers set others.
# shellcheck source=helpers.bash
source "${BASH_SOURCE[0]%/*}/helpers.bash"
unset RANK WORLD_SIZE OMPI_COMM_WORLD_RANK PMI_RANK SLURM_PROCID SLURM_ARRAY_TASK_ID \
	JOB_COMPLETION_INDEX
declare -gA pids

setup() {
	enter_scratch
	export TMPDIR=$BATS_TEST_TMPDIR
}

# serve [OPTION]...: start a server that listens at $FL_SERVER and $TCP, and logs to serve.log.
serve() {
	fl_start_server --listen 127.0.0.1:0 "$@" 2>>serve.log
	TCP=$(sed -n 2p "$BATS_TEST_TMPDIR/fl.ready")
}

# stop_server: ask the server to stop, since a sanitized server looks for leaks only when it exits.
stop_server() {
	kill "$FL_SERVER_PID"
	wait "$FL_SERVER_PID"
}

teardown() {
	local code=0
	if [[ ${FL_SERVER_PID-} && ${BATS_TEST_COMPLETED-} ]] && kill -0 "$FL_SERVER_PID" 2>/dev/null; then
		stop_server || code=$?
	fi
	end_spawned || code=$?
	[[ ! -e serve.log ]] || cat serve.log
	return "$code"
}

# start NAME COMMAND...
start() {
	spawn "${@:2}" >"$1.out" 2>"$1.err"
	pids[$1]=$!
}

# ends STATUS NAME...
ends() {
	local name code
	for name in "${@:2}"; do
		code=0
		wait "${pids[$name]}" || code=$?
		same "$name: $code ($(<"$name.err"))" "$name: $1 ($(<"$name.err"))"
	done
}

# says GLOB NAME...
says() {
	local name
	for name in "${@:2}"; do
		matches "$(<"$name.err")" "fl-*$1*"
	done
}

slay() {
	kill -KILL "$1"
	wait "$1" 2>/dev/null || true
}

# together SIZE COMMAND...: start COMMAND as each rank, with the rank as its NAME. All must succeed.
together() {
	local rank ranks=()
	for ((rank = 0; rank < $1; rank++)); do
		FL_RANK=$rank FL_SIZE=$1 start "$rank" "${@:2}"
		ranks+=("$rank")
	done
	ends 0 "${ranks[@]}"
}

# shellcheck disable=SC2053 # It is meant as a pattern.
status_has() { [[ $(fl-status --server "$FL_SERVER" --format records) == *$1* ]]; }

# until_status GLOB
until_status() { eventually status_has "$1"; }

# models COUNT TENSOR...: write 0.safetensors and so on, with different values.
models() {
	local rank
	for ((rank = 0; rank < $1; rank++)); do
		make-model --seed "$((rank + 1))" "$rank.safetensors" "${@:2}"
	done
}

# all_are FILE COPY...
all_are() {
	local copy
	for copy in "${@:2}"; do
		cmp "$1" "$copy"
	done
}

# dial: open a bare connection to the test's server, as descriptor 5.
dial() { exec 5<>"/dev/tcp/${TCP/://}"; }

# hears GLOB: the next line on descriptor 5 must match GLOB.
hears() {
	local line
	read -r -t 60 line <&5
	matches "$line" "$1"
}

# server_within MIB: the server's peak memory so far must be at most MIB, except under sanitizers.
server_within() {
	local peak
	peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$FL_SERVER_PID/status")
	[[ ${FL_SANITIZED-} ]] || ((peak <= $1 * 1024)) || same "$peak KiB" "at most $1 MiB"
}
