#!/usr/bin/env bats
# Models as their libraries save them: two perturbed copies are averaged, and the library loads the
# result. libraries.py holds each case.
load ../common/helpers

setup_file() {
	VENV=$("$ROOT/tests/peers/venv" torch)
	export VENV
}

check() { "$VENV/bin/python" -B "$BATS_TEST_DIRNAME/libraries.py" "$@"; }

@test "sentence-transformers: MiniLM with a dense head" {
	check sentence_model
}

@test "transformers: DistilGPT2 as a sharded fp16 variant" {
	check sharded_variant
}

@test "transformers: tied weights in a checkpoint and in both kinds of safetensors file" {
	check tied_weights
}

@test "peft: an adapter, alone and beside its base" {
	check adapter
}

@test "diffusers: a pipeline, and its fp16 variant" {
	check pipeline
}

@test "Lightning: a checkpoint, from which training resumes" {
	check lightning_checkpoint
}

@test "--op lora at full rank is the dense mean, with mixed ranks, rsLoRA and patterns" {
	check lora_full_rank
}

@test "--op lora at a lower rank is the best fit, for convolutions too" {
	check lora_best_fit
}
