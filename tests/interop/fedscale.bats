#!/usr/bin/env bats
# examples/fedscale, on pickles that Python and NumPy write.
load ../common/helpers

setup() {
	enter_scratch
	python=$("$ROOT/tests/peers/venv" flower)/bin/python
	script=$ROOT/examples/fedscale/clients.py
}

@test "FedScale's pickles become clients who are online when their traces say" {
	"$python" - <<-'END'
		import pickle, numpy
		capacity = {i: {"computation": 10.5 * i, "communication": numpy.float64(800)} for i in (1, 2, 3)}
		traces = {
		    "x": {"active": [], "inactive": [], "finish_time": 100},
		    "y": {"active": numpy.array([10, 40]), "inactive": [20], "finish_time": 100},
		}
		pickle.dump(capacity, open("capacity", "wb"), protocol=3)
		pickle.dump(traces, open("trace", "wb"))
	END
	"$python" "$script" capacity trace >clients
	same "$(head -2 clients)" "id=1 compute=10.5 bandwidth=800 available=10-20,40-100 period=100
id=2 compute=21 bandwidth=800 available=never period=100"
	fl-register clients
	same "$(fl-select --all --dry-run --time 115)" $'1\n3'
	same "$(fl-register --count --eligible --time 130)" 0

	run -0 "$python" "$script" capacity
	same "${lines[2]}" "id=3 compute=31.5 bandwidth=800"
	run -1 "$python" "$script" trace capacity
	same "$output" "trace: client x needs communication, computation"
}

@test "a pickle that would run code is refused" {
	printf 'cos\nmkdir\n(Vran\ntR.' >capacity
	run -1 "$python" "$script" capacity
	same "$output" "capacity: it would run os.mkdir"
	[[ ! -e ran ]]
}
