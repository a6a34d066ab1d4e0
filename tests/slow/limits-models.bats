#!/usr/bin/env bats
# The limits of flpipe-models(5) that take seconds to reach.
load ../common/helpers
load ../common/models

# with_header SIZE <HEADER: writes m.safetensors, whose header is padded to that size.
with_header() {
	printf %b "$(le 8 "$1")" >m.safetensors
	{ cat && until_cut tr '\0' ' ' </dev/zero; } | head -c "$1" >>m.safetensors
}

# many_tensors COUNT: one byte each, in a header of the greatest size.
many_tensors() {
	seq "$1" | awk '{ printf "%s\"%d\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[%d,%d]}",
		(NR > 1 ? "," : "{"), NR, NR - 1, NR } END { print "}" }' | with_header 100000000
	repeated '\7' "$1" >>m.safetensors
}

@test "a model has up to 1,000,000 tensors, and a header up to 100,000,000 bytes" {
	export CAPPED_MIB=1536
	many_tensors 1000000
	capped fl-model convert --no-sync m.safetensors m.npz
	same "$(capped fl-model cat m.npz 1000000)" 7
	mkdir m
	mv m.safetensors m/1.safetensors
	{
		seq 1000000 | sed 's/.*/,"&":"1.safetensors"/; 1s/^,/{"weight_map":{/; $s/$/}}/'
		until_cut tr '\0' ' ' </dev/zero
	} | head -c 100000000 >m/model.safetensors.index.json
	same "$(capped fl-model cat m 1000000)" 7
	many_tensors 1000001
	past_limit m.safetensors 'more than 1000000 tensors'
}

# large_pickle SIZE: a string of zeros that is dropped, and a tensor.
large_pickle() {
	local rest length
	rest="0$(tensor 0 2 1)."
	length=$(($1 - 5 - $(printf %b "$rest" | wc -c)))
	printf %b "X$(le 4 $length)"
	head -c $length /dev/zero
	printf %b "$rest"
}

# legacy <PICKLE: writes m.pt in the format from before PyTorch 1.6.
legacy() {
	{
		printf '\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N.'
		cat
		printf '%b' ']U\x010a.' "$(le 8 2)" '\0\0\x80\x3f\0\0\0\x40'
	} >m.pt
}

@test "a pickle has up to 64 MiB" {
	large_pickle $((64 << 20)) | checkpoint
	same "$(flat m.pt)" '1 2'
	large_pickle $(((64 << 20) + 1)) | checkpoint
	past_limit m.pt 'its pickle of 67108865 bytes is too large'
	large_pickle $((64 << 20)) | legacy
	same "$(flat m.pt)" '1 2'
	large_pickle $(((64 << 20) + 1)) | legacy
	past_limit m.pt 'its pickle is over 67108864 bytes'
}

many_values() {
	{ until_cut yes ']0' | head -n "$1" | tr -d '\n' && printf %b "$(tensor 0 2 1)."; } | checkpoint
}

@test "a pickle has up to 4 million values" {
	many_values 4000000
	same "$(capped fl-model cat m.pt | xargs)" '1 2'
	many_values $((4 << 20))
	past_limit m.pt 'it holds too many values'
}

@test "a checkpoint of 100,000 tensors is written and read" {
	seq 100000 | awk '{ printf "%s\"%d\":{\"dtype\":\"U8\",\"shape\":[1,1,1,1],\"data_offsets\":[%d,%d]}",
		(NR > 1 ? "," : "{"), NR, NR - 1, NR } END { print "}" }' | with_header 10000000
	repeated '\7' 100000 >>m.safetensors
	capped fl-model convert --no-sync m.safetensors m.pt
	capped fl-model diff m.safetensors m.pt
}
