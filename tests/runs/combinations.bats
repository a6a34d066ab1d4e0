#!/usr/bin/env bats
# fl-run's features, tried together. tests/slow/combinations.bats has every pair, and more triples.
load ../common/helpers
load ../common/combinations

@test "drawn pairs and triples of features work, or are refused by name before any training" {
	prepare_combinations
	try_drawn "${FL_TEST_SEED:-2026}" 20 2
	try_drawn "${FL_TEST_SEED:-2027}" 40 3
	all_went_well
}

@test "the manual has the code's table of combinations" {
	sed -n '/^} rules\[\] = {/,/^};/p' "$ROOT/cmd/fl-run/combinations.c" | sed '1d;$d' | tr -d '\n\t' |
		sed -E 's/" *"//g; s/\{ "/\n/g' |
		sed -nE 's/", *(NEEDS|EXCLUDES), *"/ \L\1 /; s/".*//p' | grep . >code
	sed -n '/^\.Sh COMBINATIONS/,/^\.El/p' "$ROOT/man/fl-run.1" |
		sed -nE 's/^\.Li "(.*)".*/\1/p; s/^(need|exclude)s?$/\1s/p' | paste -d ' ' - - - >manual
	(($(wc -l <code) > 30))
	diff code manual
}
