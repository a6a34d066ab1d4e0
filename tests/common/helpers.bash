# What every BATS file loads. Each test starts in an empty folder with the built commands on PATH.
# shellcheck disable=SC2034,SC2154 # The tests read ROOT and DATA; `run` sets status and stderr.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
DATA=$ROOT/tests/data
export FL_BUILD=${FL_BUILD:-$ROOT/build}
PATH=$FL_BUILD/bin:$FL_BUILD/tests/tools:$PATH:/usr/sbin:/sbin
unset FL_STATE FL_SERVER FL_GROUP FL_RANK FL_SIZE FL_KIT FL_PROXY https_proxy HTTPS_PROXY
# shellcheck source=../bats/flpipe/load.bash
source "$ROOT/tests/bats/flpipe/load.bash"

# No failure may pass unseen. BATS stops a test at a failed command, pipefail extends that to each
# part of a pipeline, and the next functions extend it to subshells whose status nothing reads, as
# in `same "$(fl-status)" ""` or `cmp <(fl-status) file`. Like errexit, they ignore conditions, which
# is how `exits` and `until_cut` allow a failure.
set -o pipefail

note_subshell_failures() {
	local bats_handler
	eval "bats_handler=($(trap -p ERR))" # trap -- HANDLER ERR
	# BATS's handler must come first to find the right line. $_ carries the status past it.
	# shellcheck disable=SC2064 # Only the handler's name is expanded here.
	trap "${bats_handler[2]} \$?; note_failure \$_" ERR
}

note_failure() {
	((BASH_SUBSHELL == 0)) ||
		echo "${BASH_SOURCE[1]}:${BASH_LINENO[0]}: status $1 in a subshell: $BASH_COMMAND" \
			>>"$BATS_TEST_TMPDIR/failures"
}

no_subshell_failed() { ! grep -s '' "$BATS_TEST_TMPDIR/failures"; }

# A file with its own setup calls enter_scratch from it. Its own teardown must call end_spawned, and
# fail if that does.
enter_scratch() {
	note_subshell_failures
	mkdir -p "$BATS_TEST_TMPDIR/work"
	cd "$BATS_TEST_TMPDIR/work" || return
}

end_spawned() {
	local code=0
	no_subshell_failed || code=$? # First, since the kills may make more subshells fail.
	fl_teardown
	return "$code"
}

setup() { enter_scratch; }
teardown() { end_spawned; }

# spawn COMMAND...: start COMMAND in a process group that ends with the test. Its id is $!.
spawn() { fl_spawn "$@"; }

# eventually COMMAND...: wait until COMMAND succeeds.
eventually() { fl_eventually "$@"; }

# until_cut COMMAND...: run an endless writer, which fails when its reader has had enough.
until_cut() { "$@" 2>/dev/null || true; }

# same GOT WANTED
same() {
	[[ $1 == "$2" ]] && return
	printf 'wanted: %s\n   got: %s\n' "$2" "$1" >&2
	return 1
}

# matches TEXT GLOB
matches() {
	# shellcheck disable=SC2053 # It is meant as a pattern.
	[[ $1 == $2 ]] && return
	printf 'wanted: %s\n   got: %s\n' "$2" "$1" >&2
	return 1
}

# exits STATUS COMMAND...: COMMAND must exit with STATUS. Its output is passed on, as for `$(...)`.
exits() {
	local code=0
	"${@:2}" || code=$?
	same "status $code" "status $1"
}

# refuses STATUS GLOB COMMAND...: COMMAND must exit with STATUS, print nothing on stdout, and print
# one line that holds GLOB on stderr.
refuses() {
	local wanted=$1 message=$2
	shift 2
	run --separate-stderr "$@"
	same "$status ($stderr)" "$wanted ($stderr)"
	same "$output" ""
	same "${#stderr_lines[@]} line ($stderr)" "1 line ($stderr)"
	matches "$stderr" "fl-*$message*"
}

# within_memory MIB COMMAND...: run COMMAND, and fail if its peak memory was over MIB. The peak is
# not checked under sanitizers, which inflate it.
within_memory() {
	local limit=$1 report=$BATS_TEST_TMPDIR/peak.$BASHPID code=0
	shift
	command time -q -f %M -o "$report" "$@" || code=$?
	if [[ -z ${FL_SANITIZED-} ]] && (($(<"$report") > limit * 1024)); then
		echo "$1 used $(<"$report") KiB, over $limit MiB" >&2
		return 99
	fi
	return "$code"
}

# capped COMMAND...: run it in 512 MiB of data and 30 s of CPU, so that input past a limit must be
# refused and not just outlasted. CPU time, unlike the clock's, is the same on a busy machine.
# Sanitizers reserve terabytes, so they get no cap on memory.
capped() {
	local memory=$((${CAPPED_MIB:-512} << 20))
	[[ -z ${FL_SANITIZED-} ]] || memory=unlimited
	prlimit --cpu=30 --data="$memory" "$@"
}

# needs_namespaces: skip where this user cannot make mount and network namespaces.
needs_namespaces() {
	unshare --mount --net true 2>/dev/null || skip "needs root, for namespaces"
}

# on_small_disk SIZE SCRIPT: run the bash script with ./disk as a file system of that size.
on_small_disk() {
	mkdir -p disk
	unshare --mount bash -o pipefail -ec "mount -t tmpfs -o size=$1 small disk; $2"
}

# make_built ARGUMENT...: make a target from what is built, without building any of it again.
make_built() {
	make --silent -C "$ROOT" BUILD="$FL_BUILD" --old-file=all "$@"
}

# outside_bats COMMAND...: hide this BATS from COMMAND, so that it can start a BATS of its own.
outside_bats() (
	PATH=${PATH//"$BATS_LIBEXEC:"/}
	unset "${!BATS_@}" 2>/dev/null
	exec "$@" 3>&- 4>&-
)
