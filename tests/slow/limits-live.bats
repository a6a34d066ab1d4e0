#!/usr/bin/env bats
# The largest limits of flpipe-live(7).
load ../common/live

# named_tensors COUNT: m.safetensors, in whose layout each tensor has a line of 1,024 bytes.
named_tensors() {
	local size
	awk -v count="$1" 'BEGIN {
		for (i = 0; i < count; i++)
			printf "%s\"%0999d\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[%d,%d]}",
				i ? "," : "{", i, i, i + 1
		printf "}"
	}' >header
	size=$(wc -c <header)
	{
		for shift in 0 8 16 24 32 40 48 56; do
			printf %b "\\x$(printf %02x $((size >> shift & 255)))"
		done
		cat header
		head -c "$1" /dev/urandom
	} >m.safetensors
}

@test "the tensors' names and shapes take up to 16 MiB" {
	serve
	export FL_RANK=0 FL_SIZE=1
	named_tensors 16384
	same "$(fl-model info --fields name,dtype,shape m.safetensors | wc -c)" $((16 << 20))
	fl-allreduce --live m.safetensors -o out.safetensors
	fl_assert_models m.safetensors out.safetensors
	named_tensors 16385
	refuses 65 'take over 16 MiB' capped fl-allreduce --live m.safetensors -o out.safetensors
}

@test "a group of 4,096 ranks completes" {
	(($(ulimit -Hn) > 4200)) || skip "needs over 4,200 open files"
	serve
	same "$(live-probe crowd 4096)" '4096 right'
}
