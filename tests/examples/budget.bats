#!/usr/bin/env bats
# examples/budget.
load ../common/helpers

# Under this noise the model is a random one, which reads 10% with a deviation of 5%. The run with no
# budget draws from a fixed seed.
@test "a tiny budget is spent in full and drowns the digits, which are learnt without one" {
	ln -s "$FL_BUILD/examples/digits/train" train
	run -0 dash "$ROOT/examples/budget/run" 200 8 0.02
	same "${#lines[@]}" 3
	matches "${lines[1]}" $'0.02\t?([1-5])?.?%\t0.0@(2|199*)\t3?.*'
	matches "${lines[2]}" $'none\t[6-9]?.?%\t\t'
}
