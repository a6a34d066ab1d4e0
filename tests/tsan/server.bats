#!/usr/bin/env bats
# The threads of the server, of runs and sites, and of the library's callers, for `make tsan`.
load ../common/helpers
load ../common/sites
load ../common/server

# tests/common/run fails on a report there, even from a process that was killed afterwards.
export TSAN_OPTIONS=halt_on_error=1:log_path=${results:-$BATS_FILE_TMPDIR}/sanitizer

@test "workers serve collectives, gRPC, TLS and mail at once, while peers are killed" {
	SOAK_EXPIRE=10s "$ROOT/tests/soak/run" 20
}

@test "the library's callers are threads of one process, in plain text and over TLS" {
	serve_tls a
	same "$(live-probe crowd 12)" "12 right"
	fl-serve --forget group=crowd
	same "$(FL_SERVER=$TLS FL_KIT=a.kit live-probe crowd 12)" "12 right"
}

@test "long kernels run on workers, and the status is read meanwhile" {
	serve
	for rank in 0 1 2; do make-model --seed $((rank + 1)) $rank.safetensors w:F16:2M; done
	for rank in 0 1 2; do
		spawn fl-allreduce --live --op median --rank $rank --size 3 $rank.safetensors -o $rank.out.safetensors
		pids[rank]=$!
	done
	until [[ -e 0.out.safetensors ]] || is_gone "${pids[0]}"; do fl-status --server "$FL_SERVER"; done
	for rank in 0 1 2; do wait "${pids[rank]}"; done
	fl-allreduce --op median {0,1,2}.safetensors -o wanted.safetensors
	cmp 2.out.safetensors wanted.safetensors
}

@test "heartbeats share a link with large models, and a run reduces them on threads" {
	serve_tls a b
	export FL_SERVER=$TLS
	make-model first.safetensors w:F32:2M
	for id in a b; do
		# shellcheck disable=SC2016 # The trainer expands them.
		spawn fl-site --no-sync --kit $id.kit --silence 3 -- \
			sh -c 'sleep 0.5; make-model --seed "$FL_ROUND" "$FL_OUTPUT" w:F32:2M; echo samples=1'
	done
	fl-run --no-sync --server "$TLS" --kit lead.kit --sites a,b --private --rounds 3 \
		--model first.safetensors --out out
	make-model --seed 3 wanted.safetensors w:F32:2M
	fl_assert_models out/last.safetensors wanted.safetensors
}
