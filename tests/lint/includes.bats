#!/usr/bin/env bats
# The check of includes that `make lint` runs, on a small tree of its own.
load ../common/helpers

setup() {
	enter_scratch
	mkdir -p lib/low/part lib/left lib/right cmd/fl-x
	# shellcheck disable=SC2016 # The backquotes are Markdown's.
	printf '| %s | `%s/` | |\n' 2 left 2 right 1 low >lib/README.md
	include cmd/fl-x/main.c left/a.h
	include lib/left/a.c left/a.h low/part/b.h
	include lib/low/part/b.c low/c.h
}

# include FILE HEADER...
include() { printf '#include "%s"\n' "${@:2}" >>"$1"; }

@test "includes of lower rows and of a file's own folder pass" {
	run -0 "$ROOT/tests/lint/includes"
	same "$output" ""
}

@test "an include of the same row or a higher one is refused" {
	include lib/right/d.h left/a.h
	include lib/low/part/e.c right/d.h
	run -1 "$ROOT/tests/lint/includes"
	matches "$output" "*lib/right/d includes lib/left/a, but lib/left/ is not on a lower row*"
	matches "$output" "*lib/low/part/e includes lib/right/d, but lib/right/ is not on a lower row*"
}

@test "a folder without a row is refused" {
	mkdir lib/new
	include lib/new/f.c low/c.h
	run -1 "$ROOT/tests/lint/includes"
	same "$output" "lib/new/f: its folder has no row in lib/README.md"
}

@test "a circle is refused, also when it passes through a .c file" {
	include lib/low/c.h low/part/b.h
	run -1 "$ROOT/tests/lint/includes"
	matches "$output" "*loop*lib/low/part/b*"
}
