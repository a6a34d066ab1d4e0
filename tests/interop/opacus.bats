#!/usr/bin/env bats
# examples/opacus: DP-SGD at the sites of a secure run.
load ../common/helpers

setup_file() {
	VENV=$("$ROOT/tests/peers/venv" torch)
	export PATH=$VENV/bin:$PATH EXAMPLES=$ROOT/examples
}

@test "a secure run with Opacus learns, and reports the epsilon of all its rounds and no score" {
	needs_namespaces
	echo "cd '$PWD'" >prelude
	outside_bats "$ROOT/tests/manual/try" "$EXAMPLES/opacus/README.md" prelude
	matches "$(cut -f 6 scores/evaluation.tsv | tail -n 1)" '0.[6-9]*'
	run -1 grep -E ' (loss|metric)=' fl.state
	# A site's 479 or 480 rows make 8 batches in each of the 20 rounds.
	python - "$(fl-status --rounds --fields report_epsilon --format tsv | tail -n 1)" <<-'END'
		import sys
		from opacus.accountants import PRVAccountant
		accountant = PRVAccountant()
		accountant.history = [(2, 1 / 8, 8 * 20)]
		assert abs(accountant.get_epsilon(1e-5) - float(sys.argv[1])) < 1e-6
	END
}

@test "the trainer draws new noise for the same task, stops at its limit, and gives no score" {
	local trainer=(--resident -- "$EXAMPLES/opacus/train.py" 2 0.7) name
	"$EXAMPLES/digits/deal" 1 | fl-register
	"$EXAMPLES/pytorch/train.py" --init first.pt
	for name in a b; do fl-run --run $name --rounds 1 --model first.pt --out $name "${trainer[@]}"; done
	run -1 fl-model diff a/last.pt b/last.pt

	run -75 fl-run --run a --rounds 9 --model first.pt --out a "${trainer[@]}"
	grep 'this round would take epsilon to 0\.[78]' fl.state
	run -75 fl-run --workflow evaluate --model a/last.pt --out scores "${trainer[@]}"
	grep 'a score would leave the site with no noise' fl.state
}
