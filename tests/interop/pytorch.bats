#!/usr/bin/env bats
# examples/pytorch: a trainer that knows nothing of flpipe.
load ../common/helpers

setup_file() {
	VENV=$("$ROOT/tests/peers/venv" torch)
	export PATH=$VENV/bin:$PATH EXAMPLES=$ROOT/examples
}

@test "the PyTorch example's commands read 90% of the held-out digits or more" {
	# shellcheck disable=SC2016 # The backquotes are Markdown's.
	sed -n '/^```sh/,/^```$/{/^```/!p}' "$EXAMPLES/pytorch/README.md" >commands
	run -0 --separate-stderr bash -e -o pipefail commands
	same "$stderr" ""
	matches "$output" "samples=359 loss=* metric=0.9*"
	python -c 'import torch; assert list(torch.load("out/best.pt")) == list(torch.load("first.pt"))'
}

@test "a run of it that is killed halfway ends with the bytes of an undisturbed one" {
	"$EXAMPLES/digits/deal" 2 >clients.csv
	"$EXAMPLES/pytorch/train.py" --init first.pt
	local options=(--sites "c1,c2" --rounds 2 --model first.pt -- "$EXAMPLES/pytorch/train.py")
	fl-run -s calm.state --out calm -j 2 "${options[@]}"
	spawn fl-run --out out "${options[@]}"
	eventually grep -qs '^@=report round=2 id=c1' fl.state
	kill -KILL $!
	wait $! || true
	fl-run --out out "${options[@]}"
	cmp calm/last.pt out/last.pt
}
