#!/usr/bin/env bats
# The limit of flpipe-pack(5), at it and just past it.
load ../common/helpers

# One text file is a base of 2 bytes as U16, and of 1 byte as U8, with the same checksum.
@test "a lossless pack's model has up to 256 MiB more than 8 times its base, on both sides" {
	local message='too large for a pack: over 256 MiB and 8 times its base'
	echo 1 >base.txt
	set -- --no-sync --base base.txt --dtype
	truncate -s $(((256 << 20) + 16)) m.raw
	capped fl-model pack "$@" U16 --compress lossless m.raw -o m.pack
	capped fl-model unpack "$@" U16 m.pack -o back.raw
	same "$(stat -c %s back.raw)" "$(stat -c %s m.raw)"
	rm back.raw
	refuses 65 "m.pack: $message" capped fl-model unpack "$@" U8 m.pack -o out.raw
	truncate -s $(((256 << 20) + 9)) m.raw
	refuses 65 "m.raw: $message" capped fl-model pack "$@" U8 --compress lossless m.raw -o out.pack
	[[ ! -e out.raw && ! -e out.pack ]]
}
