# What the tests of model files share: most of it makes files by hand.
# shellcheck disable=SC2034 # The tests read FORMS.
FORMS=$DATA/models

# rejects MODEL GLOB
rejects() {
	refuses 65 "$1*$2" within_memory 32 fl-model convert "$1" out.pt
	[[ ! -e out.pt && ! -e .out.pt.part ]]
}

# le SIZE NUMBER: print NUMBER as SIZE little-endian bytes, in escapes for printf %b.
le() {
	local i
	for ((i = 0; i < $1; i++)); do printf '\\x%02x' $(($2 >> 8 * i & 255)); done
}

# poke FILE OFFSET ESCAPES
poke() { printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

# offset_of FILE REGEX: print the offset of the last match.
offset_of() { LC_ALL=C grep -obUaP "$2" "$1" | tail -1 | cut -d: -f1; }

# safetensors HEADER DATA_SIZE: writes m.safetensors.
safetensors() {
	printf '%b%s%*s' "$(le 8 ${#1})" "$1" "$2" '' >m.safetensors
}

entry() { echo "\"$1\":{\"dtype\":\"$2\",\"shape\":[$3],\"data_offsets\":[$4]}"; }

# checkpoint [ZIP_OPTION] <PICKLE: writes m.pt, with one storage of 8 bytes.
checkpoint() {
	mkdir -p a/data
	cat >a/data.pkl
	printf '\0\0\200\77\0\0\0\100' >a/data/0
	rm -f m.pt
	zip -qr "${1--0}" m.pt a
}

# tensor OFFSET SIZE STRIDE: print the pickle of a view of checkpoint's storage, for printf %b.
tensor() {
	printf '%s' 'ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\n' \
		"U\\x010U\\x03cpuK\\x02tQJ$(le 4 "$1")J$(le 4 "$2")\\x85J$(le 4 "$3")\\x85\\x89}tR"
}

repeated() { head -c "$2" /dev/zero | tr '\0' "$1"; }

flat() { fl-model cat "$@" | xargs; }

# npy DICT DATA [SIZE]: writes m.npy, whose data start at byte SIZE. DATA is for printf %b.
npy() {
	local size=$((${3-256} - 10))
	printf '\223NUMPY\1\0%b%-*s\n%b' "$(le 2 $size)" $((size - 1)) "$1" "$2" >m.npy
}

# array DESCR SHAPE: print a DICT for npy.
array() { echo "{'descr': $1, 'fortran_order': False, 'shape': ($2), }"; }

# past_limit MODEL GLOB
past_limit() { refuses 65 "$1*$2" capped fl-model info "$1"; }

# tied FILE VALUE...: write a checkpoint whose emb and head are one tensor of these two values.
tied() {
	printf %b "}(U\\x03emb$(tensor 0 2 1)U\\x04head$(tensor 0 2 1)u." | checkpoint -0
	echo "${@:2}" | fl-model convert --dtype F32 --to raw - a/data/0
	zip -q -0 m.pt a/data/0
	mv m.pt "$1"
}

# storages CHECKPOINT: print how many it has.
storages() { unzip -Z1 "$1" | grep -c /data/; }
