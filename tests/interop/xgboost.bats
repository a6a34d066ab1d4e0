# shellcheck disable=SC2030,SC2031 # Each test has variables of its own.
load ../common/helpers
load ../common/grpc

setup_file() {
	XGBOOST=$("$ROOT/tests/peers/venv" xgboost)/bin/python
	LEGACY=$("$ROOT/tests/peers/venv" xgboost-legacy)/bin/python
	NVFLARE=$("$ROOT/tests/peers/venv" nvflare)/bin/python
	OLDEST=$("$ROOT/tests/peers/venv" xgboost-1.7)/bin/python
	export XGBOOST LEGACY OLDEST NVFLARE
	# gRPC would send even a call to this host through a proxy.
	export no_grpc_proxy=127.0.0.1 PYTHONDONTWRITEBYTECODE=1
}

# serve_stock [KEY CERT TRUST]: for three ranks, in a network namespace that BESIDE_IT enters.
serve_stock() {
	needs_namespaces
	spawn unshare --net sh -c 'ip link set lo up && : >stock.ready && exec "$@"' sh \
		"$XGBOOST" "$BATS_TEST_DIRNAME/xgboost_stock.py" 3 9091 "$@" >stock.log 2>&1
	BESIDE_IT=(nsenter --net --target $!)
	eventually test -e stock.ready
	export FL_SERVER=grpc://127.0.0.1:9091 FL_SIZE=3
	eventually stock_listens
}

stock_listens() { [[ $("${BESIDE_IT[@]}" ss -Hltn) == *:9091* ]]; }

# train COMMAND...: each rank runs it with RANK replaced. Sets ACCURACY, in parts of 10,000.
train() {
	local rank
	rm -f model-*
	for rank in 0 1 2; do as $rank "${@//RANK/$rank}"; done
	for rank in 0 1 2; do ends $rank 0 "*accuracy=0.*"; done
	ACCURACY=$((10#$(sed -n 's/.*accuracy=0\.//p' out.0)))
}

one_model() { cmp model-0.json model-1.json && cmp model-0.json model-2.json; }
logged_no_fault() { run -1 grep -E 'event=(failed|refused)' log; }

@test "XGBoost 3.2 ends with one model, the same in a second job, as accurate as on its own server" {
	serve_grpc 3
	train "$XGBOOST" "$ROOT/examples/xgboost/train.py" "$ADDRESS" RANK
	one_model
	((ACCURACY >= 9300))
	cp model-0.json first.json
	train "$XGBOOST" "$ROOT/examples/xgboost/train.py" "$ADDRESS" RANK
	cmp model-0.json first.json
	logged_no_fault

	ours=$ACCURACY
	serve_stock
	train "${BESIDE_IT[@]}" "$XGBOOST" "$ROOT/examples/xgboost/train.py" 127.0.0.1:9091 RANK
	((ours >= ACCURACY - 30)) # One digit, as the stock server's sums vary with arrival.
}

@test "the example trains over mutual TLS" {
	PATH=${XGBOOST%/*}:$PATH run -0 "$ROOT/examples/xgboost/run"
	same "$(grep -o 'accuracy=0\.9[3-9]' <<<"$output" | wc -l)" 3
}

@test "XGBoost trains with the PEM files of an existing deployment" {
	for end in server client; do
		openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost \
			-keyout $end-key.pem -out $end-cert.pem 2>/dev/null
	done
	mkdir pem
	cp server-cert.pem pem/ca.pem
	cp client-key.pem pem/key.pem
	cp client-cert.pem pem/cert.pem
	serve_grpc 3 --grpc-key server-key.pem --grpc-cert server-cert.pem --grpc-trust client-cert.pem
	train env no_grpc_proxy=localhost "$XGBOOST" "$ROOT/examples/xgboost/train.py" \
		"localhost:${ADDRESS#*:}" RANK --pem pem
	one_model
}

@test "XGBoost's workers hear which of them was killed, and train again" {
	serve_grpc 3
	sed 's/num_boost_round=20/num_boost_round=100000/; s|\.\./digits|'"$ROOT"'/examples/digits|' \
		"$ROOT/examples/xgboost/train.py" >endless.py
	for rank in 0 1 2; do as $rank "$XGBOOST" endless.py "$ADDRESS" $rank; done
	victim=$!
	is_under_way() { [[ $(fl-status --server ./fl.sock --fields seq) == *seq=[1-9][0-9][0-9]* ]]; }
	eventually is_under_way
	kill -KILL -- "-$victim"
	for rank in 0 1; do ends $rank 1 "rank 2 left: its connection closed"; done
	train "$XGBOOST" "$ROOT/examples/xgboost/train.py" "$ADDRESS" RANK
	one_model
}

@test "XGBoost 2.0 trains in the legacy dialect, split by row and by column" {
	serve_grpc 3
	legacy=("$LEGACY" "$BATS_TEST_DIRNAME/xgboost_legacy.py" "$ROOT/examples/digits/digits.csv")
	train "${legacy[@]}" "$ADDRESS" RANK row
	one_model
	((ACCURACY >= 9000))
	train "${legacy[@]}" "$ADDRESS" RANK column
	((ACCURACY >= 9000))
	logged_no_fault
}

@test "XGBoost 1.7 trains, split by row" {
	serve_grpc 3
	FL_BATS_PATIENCE=300 train "$OLDEST" "$BATS_TEST_DIRNAME/xgboost_legacy.py" \
		"$ROOT/examples/digits/digits.csv" "$ADDRESS" RANK row
	one_model
	((ACCURACY >= 9000))
	logged_no_fault
}

@test "XGBoost 2.0 trains over mutual TLS" {
	issue_kits 0 1 2
	for rank in 0 1 2; do fl-keys export $rank.kit pem$rank; done
	serve_grpc 3 --kit hub.kit
	train "$LEGACY" "$BATS_TEST_DIRNAME/xgboost_legacy.py" "$ROOT/examples/digits/digits.csv" \
		"$ADDRESS" RANK row pemRANK
	one_model
}

@test "NVFlare's GrpcClient gets NumPy's values for every call, type and operation" {
	serve_grpc 3
	run -0 "$NVFLARE" "$BATS_TEST_DIRNAME/nvflare_calls.py" "$ADDRESS"
	same "${lines[-1]}" "60 pairs of type and operation agree"
}

@test "our commands make all four calls to the stock server" {
	serve_stock
	four_calls "${BESIDE_IT[@]}"
	head -c 9M /dev/urandom >large
	all_print "" "${BESIDE_IT[@]}" fl-broadcast --live --seq 7 --root 0 large -o 'large.{rank}'
	cmp large large.2
	refuses 75 "waited 0.1s for the other ranks" \
		"${BESIDE_IT[@]}" fl-allgather --live --rank 0 --seq 8 --timeout 0.1 /dev/null
}

@test "our commands reach the stock server over mutual TLS" {
	issue_kits
	fl-keys issue ca site -o site.kit
	fl-keys export hub.kit hub
	serve_stock hub/key.pem hub/cert.pem hub/ca.pem
	four_calls "${BESIDE_IT[@]}" env FL_KIT=site.kit
}
