#!/usr/bin/env bats
# fl-run's features, tried together.
load ../common/helpers
load ../common/combinations

@test "every pair of features works, or is refused by name before any training" {
	prepare_combinations
	for i in "${!FEATURES[@]}"; do
		for other in "${FEATURES[@]:i+1}"; do
			[[ ${other%% *} == "${FEATURES[i]%% *}" ]] || try_together "${FEATURES[i]}" "$other"
		done
	done
	all_went_well >&3
}

@test "so does each of 1,000 drawn triples" {
	prepare_combinations
	try_drawn "${FL_TEST_SEED:-1}" 1000 3
	all_went_well >&3
}
