#!/usr/bin/env bats
# The limit of fl-audit(1).
load ../common/helpers
load ../common/sites

@test "a site's receipts of over 1 GiB are refused unread" {
	fl-keys init ca
	fl-keys issue ca lead --role admin -o lead.kit
	fl-run --no-sync --run r --sign --kit lead.kit --sites a --rounds 1 --model first.txt --out out -- ./add 1
	mkdir -p a/runs/r
	truncate -s $(((1 << 30) + 1)) a/runs/r/receipts
	refuses 65 "a/runs/r/receipts: larger than 1073741824 bytes" capped fl-audit --ca ca/ca.pem --dir a
}
