# What every BATS file loads. Each test starts in an empty folder with the built commands on PATH.
# shellcheck disable=SC2034,SC2154 # The tests read ROOT and DATA; `run` sets status and stderr.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
DATA=$ROOT/tests/data
export FL_BUILD=${FL_BUILD:-$ROOT/build}
PATH=$FL_BUILD/bin:$FL_BUILD/tests/tools:$PATH:/usr/sbin:/sbin
unset FL_STATE FL_SERVER FL_GROUP FL_RANK FL_SIZE FL_KIT
# shellcheck source=../bats/flpipe/load.bash
source "$ROOT/tests/bats/flpipe/load.bash"

# A file with a setup or teardown of its own calls these from it.
enter_scratch() {
	mkdir -p "$BATS_TEST_TMPDIR/work"
	cd "$BATS_TEST_TMPDIR/work" || return
}

end_spawned() { fl_teardown; }

setup() { enter_scratch; }
teardown() { end_spawned; }

# spawn COMMAND...: start it in a process group of its own, which ends with the test. Its id is $!.
spawn() { fl_spawn "$@"; }

# eventually COMMAND...: wait until it succeeds.
eventually() { fl_eventually "$@"; }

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

# refuses STATUS GLOB COMMAND...: it exits so, prints no data, and says one line that holds GLOB.
refuses() {
	local wanted=$1 message=$2
	shift 2
	run --separate-stderr "$@"
	same "$status ($stderr)" "$wanted ($stderr)"
	same "$output" ""
	same "${#stderr_lines[@]} line ($stderr)" "1 line ($stderr)"
	matches "$stderr" "fl-*$message*"
}

# within_memory MIB COMMAND...: run it, and fail if it grew larger. Sanitizers void the measure.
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
	unshare --mount bash -ec "mount -t tmpfs -o size=$1 small disk; $2"
}

# make_built ARGUMENT...: make a target from what is built, without building any of it again.
make_built() {
	make --silent -C "$ROOT" BUILD="$FL_BUILD" --old-file=all "$@"
}

# outside_bats COMMAND...: for what may start a BATS of its own.
outside_bats() (
	PATH=${PATH//"$BATS_LIBEXEC:"/}
	unset "${!BATS_@}" 2>/dev/null
	exec "$@" 3>&- 4>&-
)
