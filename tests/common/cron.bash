# Running examples/cron as cron would.

# Make and enter the folder that the example's README describes, under a home of its own.
enter_cron_home() {
	mkdir "$BATS_TEST_TMPDIR/digits"
	cd "$BATS_TEST_TMPDIR/digits" || return
	cp "$FL_BUILD/examples/digits/train" "$ROOT"/examples/cron/{*-tick,crontab*} .
	sed -i "s|^PATH=/usr/local/bin|PATH=$FL_BUILD/bin|" crontab*
	"$ROOT/examples/digits/run" 0 >/dev/null
	fl-select --set seed=1
}

# as_cron [NAME=VALUE]... COMMAND...: run COMMAND with no variables but these, those that cron
# sets, and the sanitizers' options.
as_cron() {
	env -i HOME="$BATS_TEST_TMPDIR" LOGNAME=nobody SHELL=/bin/sh \
		PATH="$FL_BUILD/bin:/usr/bin:/bin" ASAN_OPTIONS="${ASAN_OPTIONS-}" \
		UBSAN_OPTIONS="${UBSAN_OPTIONS-}" "$@" </dev/null 3>&-
}

# cron_minute CRONTAB: start all of its jobs at once, and wait for them.
cron_minute() {
	local job pid pids=() settings
	mapfile -t settings < <(grep '^[A-Z_]*=' "$1")
	while read -r _ _ _ _ _ job; do
		(cd / && as_cron "${settings[@]}" dash -c "$job") &
		pids+=($!)
	done < <(grep '^[*0-9]' "$1")
	for pid in "${pids[@]}"; do wait "$pid" || return; done
}
