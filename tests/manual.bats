#!/usr/bin/env bats
# The manual is true: its examples run as written, and it knows every option.
load helpers

TRY=$ROOT/tests/manual/try

# try_pages -l|-L: the pages that do, or do not, need a network of their own.
try_pages() {
	local page failures=0
	while read -r page; do
		[[ ! -e $ROOT/tests/interop/examples/${page##*/}.sh ]] || continue
		[[ $page != *-mpi.7 || -e $FL_BUILD/lib/flpipe/mpi.so ]] || continue
		outside_bats "$TRY" "$page" || failures=$((failures + 1))
	done < <(grep "$1" -E 'example\.org|^(\$ )?.*mpirun -n|:[0-9]{4}\b' "$ROOT"/man/*)
	((failures == 0))
}

@test "the pages' examples run as written" { try_pages -L; }

@test "so do those that listen on a port" {
	needs_namespaces
	try_pages -l
}

@test "an example that fails, or prints something else, is noticed" {
	page() { printf '%s\n' '.Sh EXAMPLES' '.Bd -literal' "$@" .Ed >page.1; }
	page '$ echo a\e\eb [x] 12' 'a\eb [x] ...'
	"$TRY" page.1
	page '$ echo 1' 2
	run -1 "$TRY" page.1
	matches "$output" "*page.1:2: this example failed*"
	page 'false | cat' true
	run -1 "$TRY" page.1
	page 'false &' 'while kill -0 $! 2>/dev/null; do :; done'
	run -1 "$TRY" page.1
}
