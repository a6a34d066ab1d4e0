#!/usr/bin/env bats
# Tests of a trainer, with the helpers of flpipe-bats(7). Copy this file to test your own.
#
#   BATS_LIB_PATH=/usr/local/lib/bats bats digits.bats
bats_load_library flpipe

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	"$BATS_TEST_DIRNAME/../digits/run" 0 # Builds the trainer, deals the data, makes a first model.
}

setup() {
	fl_setup
	cd "$BATS_FILE_TMPDIR" || return
}

teardown() { fl_teardown; }

@test "the trainer keeps the contract, and counts its samples" {
	fl_check_trainer c1 models/0.safetensors ./train
	[[ $FL_REPORT == *" samples=$(wc -l <data/c1.csv) "* ]]
}

@test "training twice gives the same model" {
	fl_check_trainer c1 models/0.safetensors ./train
	first=$FL_TRAINED
	fl_check_trainer c1 models/0.safetensors ./train
	fl_assert_models "$first" "$FL_TRAINED" 1e-6
}

@test "two clients that average through a server get the mean of their files" {
	./train models/0.safetensors c1
	./train models/0.safetensors c2
	fl_start_server
	fl_spawn fl-allreduce --live --rank 0 --size 2 c1.safetensors -o other.safetensors
	fl-allreduce --live --rank 1 --size 2 c2.safetensors -o live.safetensors
	fl-allreduce c1.safetensors c2.safetensors -o files.npz
	fl_assert_models live.safetensors files.npz
}
