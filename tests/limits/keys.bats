#!/usr/bin/env bats
# The limits of fl-keys(1), at each and just past it. That of a CA's record is in tests/slow/.
load ../common/live

setup() {
	enter_scratch
	fl-keys init ca
}

@test "a name is any id of up to 255 bytes" {
	name=$(printf 'é%.0s' {1..127})/
	fl-keys request "$name" -o a.kit | fl-keys sign ca - | fl-keys accept a.kit -
	same "$(fl-keys list a.kit --fields name)" "name=$name"
	refuses 64 "NAME: " capped fl-keys issue ca "x$name" -o b.kit
	refuses 64 "NAME: " capped fl-keys request "" -o b.kit
}

@test "a server's kit holds 100 hosts of 253 bytes" {
	local hosts=()
	for i in {1..99}; do hosts+=(--host "$(printf %0253d "$i")"); done
	fl-keys issue ca hub --role server "${hosts[@]}" --host 127.0.0.1 -o hub.kit
	fl-keys issue ca a -o a.kit
	serve --kit hub.kit
	same "$(echo hi | fl-allgather --server "$TCP" --kit a.kit --rank 0 --size 1 -)" hi
	refuses 64 "at most 100 hosts" \
		capped fl-keys issue ca hub --role server "${hosts[@]}" --host a --host b -o hub.kit
	refuses 64 "is not a host name" \
		capped fl-keys issue ca hub --role server --host "$(printf %0254d 0)" -o hub.kit
}

@test "a kit's rank is one that a group can have" {
	fl-keys issue ca a --rank 65535 -o a.kit
	same "$(fl-keys list a.kit --fields rank)" rank=65535
	refuses 64 "--rank: *65535" capped fl-keys issue ca a --rank 65536 -o a.kit
}

@test "a kit has globs of 255 bytes, 512 in all, which with the longest name still fit in a card" {
	long=$(printf %0255d 0)
	refuses 64 "--group: " capped fl-keys issue ca b --group "x$long" -o b.kit
	most=(--group "$long" --group "${long%0}" --group)
	refuses 64 "at most 512 bytes" capped fl-keys issue ca b "${most[@]}" xy -o b.kit
	fl-keys issue ca "$long" --role admin --rank 65535 "${most[@]}" x -o b.kit
	(($(tar -xOf b.kit cert.pem | grep -v -- ----- | tr -d '\n' | wc -c) <= 2048))
	refuses 77 "give --group again" fl-keys issue ca "$long" -o b.kit
}

@test "no kit outlasts its CA" {
	ends_of() { openssl x509 -noout -enddate; }
	fl-keys issue ca a --valid 7304d -o a.kit
	capped fl-keys issue ca b --valid 999999d -o b.kit
	[[ $(tar -xOf a.kit cert.pem | ends_of) != "$(ends_of <ca/ca.pem)" ]]
	same "$(tar -xOf b.kit cert.pem | ends_of)" "$(ends_of <ca/ca.pem)"
}

@test "a kit, a request or a reply is not read past 64 MiB" {
	fl-keys issue ca a -o a.kit
	refuses 65 "/dev/zero: " capped fl-keys sign ca /dev/zero
	refuses 65 "/dev/zero: " capped fl-keys accept a.kit /dev/zero
	truncate -s 64M a.kit
	same "$(fl-keys list a.kit --fields name)" name=a
	truncate -s +1 a.kit
	refuses 65 "a.kit: " capped fl-keys list a.kit
}
