# examples/soup and examples/poisoned.
load ../common/helpers

setup() {
	enter_scratch
	ln -s "$FL_BUILD/examples/digits/train" train
}

@test "the soup beats the base and every checkpoint in it" {
	run -0 dash "$ROOT/examples/soup/run"
	same "${#lines[@]}" 6
	matches "$(LC_ALL=C sort -k2,2n <<<"$output" | tail -n1)" 'soup.safetensors * [89]?.?%'
}

@test "a poisoned client wrecks the mean, while the median and Krum hold" {
	run -0 dash "$ROOT/examples/poisoned/run"
	matches "${lines[0]}" ' [ 1]?.?%  --op mean'
	matches "${lines[1]}" ' 9?.?%  --op median'
	matches "${lines[2]}" ' 9?.?%  --op krum --hostile 1'
	matches "$(tail -n7 <<<"$output" | LC_ALL=C sort -k2,2n | tail -n1)" $'4\t*\tno'
}
