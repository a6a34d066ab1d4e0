# BATS helpers for people who test their trainers and their rounds. See flpipe-bats(7).

# Give the test a state of its own, and hide the user's server and kit from it.
fl_setup() {
	unset FL_SERVER FL_GROUP FL_RANK FL_SIZE FL_KIT
	export FL_STATE=$BATS_TEST_TMPDIR/fl.state
}

# End whatever fl_spawn and fl_start_server started.
fl_teardown() {
	local pid
	[[ -e $BATS_TEST_TMPDIR/spawned ]] || return 0
	while read -r pid; do
		kill -KILL -- "-$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done <"$BATS_TEST_TMPDIR/spawned"
}

# fl_spawn COMMAND...: start it in a process group of its own. Its id is $!.
fl_spawn() {
	setsid "$@" 3>&- &
	echo $! >>"$BATS_TEST_TMPDIR/spawned"
}

# fl_eventually COMMAND...: wait until it succeeds.
fl_eventually() {
	local deadline=$((SECONDS + ${FL_BATS_PATIENCE:-60}))
	until "$@"; do
		((SECONDS <= deadline)) || _fl_fail "never came true: $*" || return
		sleep 0.02
	done
}

# fl_start_server [OPTION]...: return once it listens at FL_SERVER. Its id is FL_SERVER_PID.
fl_start_server() {
	local ready=$BATS_TEST_TMPDIR/fl.ready
	rm -f "$ready"
	export FL_SERVER=$BATS_TEST_TMPDIR/fl.sock
	fl_spawn fl-serve --listen "$FL_SERVER" --ready-file "$ready" "$@"
	FL_SERVER_PID=$!
	fl_eventually _fl_is_ready_or_dead "$ready" "$FL_SERVER_PID" || return
	[[ -e $ready ]] || _fl_fail "fl-serve ended before it was ready"
}

_fl_is_ready_or_dead() { [[ -e $1 ]] || ! kill -0 "$2" 2>/dev/null; }

# fl_assert_models A B [TOLERANCE]: the same tensors and values, in whatever formats.
fl_assert_models() {
	fl-model diff "$1" "$2" ${3:+--tolerance "$3"} >&2 ||
		_fl_fail "$1 and $2 are not the same${3:+ within $3}"
}

_fl_fail() {
	echo "$1" >&2
	return 1
}
