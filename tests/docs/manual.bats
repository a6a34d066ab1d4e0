#!/usr/bin/env bats
# The manual is true: its examples run as written, and it knows every option.
load ../common/helpers

TRY=$ROOT/tests/manual/try

# try_pages -l|-L: the pages that do, or do not, need a network of their own.
try_pages() {
	local page
	grep "$1" -E 'example\.org|mpirun -n|:[0-9]{4}\b' "$ROOT"/man/* | while read -r page; do
		[[ $page != *-mpi.7 || -e $FL_BUILD/lib/flpipe/mpi.so ]] || continue
		echo "$page"
	done >pages
	[[ -s pages ]]
	outside_bats xargs -d '\n' -n 1 -P 3 "$TRY" <pages
}

@test "the pages' examples run as written" { try_pages -L; }

@test "so do those that listen on a port" {
	needs_namespaces
	try_pages -l
}

@test "the commands in the READMEs of the cron and make examples work" {
	for example in cron make; do outside_bats "$TRY" "$ROOT/examples/$example/README.md"; done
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

@test "every command has a page with examples, which names each option of its --help" {
	for command in "$FL_BUILD"/bin/*; do
		page=$ROOT/man/${command##*/}.1
		if ! grep -qs '^\.Sh EXAMPLES' "$page"; then
			echo "${page##*/} is missing, or has no examples"
			continue
		fi
		"$command" --usage | grep -oE -- '\[-[-a-z0-9]+' | cut -c 3- | sort -u >options
		[[ -s options ]]
		while read -r option; do
			# A cluster of short options, or one that every command has.
			[[ $option != [a-z]?* && $option != @(h|-help|-usage|-version) ]] || continue
			grep -qE -- "(\bFl|\bFl .* ,) $option( |\$)" "$page" || echo "${page##*/} lacks -$option"
		done <options
	done >gaps
	same "$(<gaps)" ""
}

@test "the pages refer only to pages of ours that exist" {
	grep -ohE 'Xr (fl-[a-z]+|flpipe[-a-z]*) [1-8]' "$ROOT"/man/* | sort -u |
		while read -r _ name section; do
			[[ -e $ROOT/man/$name.$section ]] || echo "$name($section)"
		done >gaps
	same "$(<gaps)" ""
}

@test "flpipe(7) names every page and every example" {
	for page in "$ROOT"/man/*; do
		page=${page##*/}
		[[ $page == flpipe.7 ]] || grep -q "Xr ${page%.*} ${page##*.}" "$ROOT/man/flpipe.7" || echo "$page"
	done >gaps
	for example in "$ROOT"/examples/*/; do
		grep -qE "^\.Pa (.* )?$(basename "$example")( |\$)" "$ROOT/man/flpipe.7" || echo "$example"
	done >>gaps
	same "$(<gaps)" ""
}

@test "a page refers only to sections that it has" {
	for page in "$ROOT"/man/*; do
		sed -nE 's/^\.Sx (.*)/\1/; T; s/ [.,;:]$//; p' "$page" | while read -r section; do
			grep -qxF -e ".Sh $section" -e ".Ss $section" "$page" || echo "${page##*/}: $section"
		done
	done >gaps
	same "$(<gaps)" ""
}
