#!/usr/bin/env bats
# The programs in examples/hooks.
load ../common/helpers

HOOKS=$ROOT/examples/hooks

@test "each hook trains the digits to 90%, and the schedule stops early" {
	ln -sf "$FL_BUILD/examples/digits/train" train
	run -0 "$HOOKS/run"
	same "${#lines[@]} $(grep -c 'metric=0\.9' <<<"$output")" "3 3"
	matches "$(grep 'name="progress cosine"' fl.state | tail -n 1)" '* done=[12][0-9] rounds=40 *ended=patience*'
}

# The paper's step is the sum of L F^q (w - w_k), over that of q F^(q-1) |L (w - w_k)|^2 + L F^q.
# With L = 1/2 and q = 2, that is (2 (1 - 3) + 4.5 (1 + 1)) / (4 + 2 + 6 + 4.5).
@test "qfedavg takes the paper's step, and needs each report's loss" {
	mkdir 'a folder'
	echo 1 >'a folder/base.txt'
	echo 3 >'a folder/a.txt'
	echo -1 >b.txt
	export FL_MODEL='a folder/base.txt' FL_OUTPUT=out.txt
	printf '%s\n' 'round=1 id=a loss=2 weight=9 model="a folder/a.txt"' 'round=1 id=b loss=3 weight=1 model=b.txt' |
		"$HOOKS/qfedavg" 2 2
	fl-model diff --tolerance 1e-9 out.txt <(awk 'BEGIN { printf "%.12f\n", 1 - 5 / 16.5 }')
	run ! "$HOOKS/qfedavg" 2 2 <<<'round=1 id=b model=b.txt'
	matches "$output" '*qfedavg: a report has no loss*'
}

@test "neediest takes the untried and then the highest rewards" {
	same "$(printf 'id=%s\n' 'a reward=9' 'b reward=10' c 'd reward=1' | "$HOOKS/neediest" 3 | cut -d ' ' -f 1 | xargs)" \
		'id=c id=b id=a'
	same "$(echo id=a | "$HOOKS/neediest" 3)" id=a
}

@test "cosine starts at its peak, and is at half of it halfway" {
	same "$(FL_ROUND=1 FL_ROUNDS=10 "$HOOKS/cosine" lr 4) $(FL_ROUND=6 FL_ROUNDS=10 "$HOOKS/cosine" lr 4)" 'lr=4 lr=2'
}
