#!/usr/bin/env bats
# Model files against the libraries that own their formats. formats.py holds each case.
load ../common/helpers

setup_file() {
	VENV=$("$ROOT/tests/peers/venv" torch)
	export VENV
}

check() { "$VENV/bin/python" -B "$BATS_TEST_DIRNAME/formats.py" "$@"; }

@test "every type and shape goes both ways between safetensors, PyTorch and NumPy" {
	check every_type
}

@test "the types that cannot be reduced are copied bit for bit" {
	check opaque_types
}

@test "--cast rounds as PyTorch does" {
	check casts
}

@test "each narrow float has the value that PyTorch gives it" {
	check narrow_floats
}

@test "transposed, sliced, expanded, tied and big-endian tensors read as they do at home" {
	check views
}

@test "a training checkpoint keeps its nesting, and training resumes from it" {
	check checkpoint
}

@test "a checkpoint's namespaces, arrays, paths, bytes and odd keys stay, as plain values" {
	check odd_values
}

@test "a pickled module is read as its state_dict" {
	check modules
}

@test "what cannot be read is refused, and the line of Python in the refusal works" {
	check refusals
}

@test "text and raw numbers go both ways" {
	check text_and_raw
}

@test "a zip of over 65,535 arrays goes both ways" {
	check many_arrays
}

@test "perturbed copies of ResNet-18 in four formats reduce to NumPy's float64 result" {
	check resnet
}

@test "a model over 4 GiB converts and reduces in 32 MiB, and the libraries load it" {
	local out
	(($(df -Pk . | awk 'NR == 2 { print $4 }') > 10 << 20)) || skip "needs 10 GiB of disk"
	check save_huge huge.safetensors
	for out in huge.npz huge.pt; do
		within_memory 32 fl-model convert --no-sync huge.safetensors $out
		check load_huge $out 1
		within_memory 32 fl-allreduce --no-sync --op sum $out huge.safetensors -o sum.safetensors
		check load_huge sum.safetensors 2
		rm $out sum.safetensors
	done
}
