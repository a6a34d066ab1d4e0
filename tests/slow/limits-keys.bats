#!/usr/bin/env bats
# The largest limit of fl-keys(1).
load ../common/helpers

@test "a CA stops issuing before its record passes 64 MiB, and can still revoke" {
	fl-keys init ca
	until_cut yes "$(printf %063d 0)" | head -c $(((64 << 20) - 1024)) >ca/issued.pem
	fl-keys issue ca a -o a.kit
	refuses 65 "ca/issued.pem: would pass 64 MiB" capped fl-keys issue ca b -o b.kit
	[[ ! -e b.kit ]]
	fl-keys revoke ca a
	same "$(fl-keys list ca --fields name,status)" "name=a status=revoked"
}
