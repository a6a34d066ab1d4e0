# examples/sweep.
load ../common/helpers

@test "the example sweeps over policies and seeds" {
	ln -s "$FL_BUILD/examples/digits/train" train
	run -0 "$ROOT/examples/sweep/run" 2 2 random oort
	same "$(cut -f 1-3 <<<"$output" | xargs)" "state status done$(printf ' %s.state complete 2' {oort,random}-{1,2})"
	same "$(grep -c '<polygon' sweep.svg) $(grep -c '>accuracy<' sweep.svg) $(grep -c '\* (2)<' sweep.svg)" "8 2 2"
}
