#!/usr/bin/env bats
# The limits of flpipe-live(7) that a caller meets, at each and just past it. The server's own are
# in serve.bats.
# shellcheck disable=SC2030,SC2031 # Each test has its own variables.
load ../common/live

letters() { printf "%0$1d" 0; }

@test "a group has up to 65,536 ranks" {
	serve
	same "$(fl-allreduce --live --group g --seq 1 --quorum 1 --rank 65535 --size 65536 - <<<7)" 7
	refuses 64 '--size: *65536' capped fl-allgather --rank 0 --size 65537 /dev/null
	FL_RANK=0 FL_SIZE=65537 refuses 64 'the size is not from 1 to 65536' capped fl-allgather /dev/null
}

@test "a group's name has up to 255 bytes, and a number 64 bits" {
	serve
	export FL_RANK=0 FL_SIZE=1
	FL_GROUP=$(printf '/%.0s' {1..255})
	export FL_GROUP
	fl-allgather --seq 18446744073709551615 - -o /dev/null <<<hi
	same "$(fl-allgather --seq 18446744073709551615 --fetch)" hi
	refuses 64 '--seq: ' capped fl-allgather --seq 18446744073709551616 /dev/null
	refuses 64 '--group: ' capped fl-allgather --group "x$FL_GROUP" /dev/null
}

@test "a payload has up to 128 TiB" {
	serve
	dial
	echo "kind=allgather wire=1 rank=0 size=1 length=$((1 << 47))" >&5
	hears "kind=begin attempt=1 send=yes length=$((1 << 47)) *"
	dial
	echo "kind=allgather wire=1 group=g rank=0 size=1 length=$(((1 << 47) + 1))" >&5
	hears "kind=error code=65 *from 0 to $((1 << 47))*"
	server_within 24
}

@test "a payload of up to 16,384 bytes rides with its call" {
	serve
	for size in 16384 16385; do
		dial
		printf 'kind=allgather wire=1 rank=0 size=1 mute=yes length=%d bytes=%d\n%s' \
			$size $size "$(letters $size)" >&5
		if ((size == 16384)); then
			hears 'kind=begin attempt=1 send=no *'
			hears 'kind=commit *'
		else
			hears 'kind=error code=65 *up to 16384 bytes*'
		fi
	done
}

@test "a socket's path may be longer than the kernel's 107 bytes, and its name has up to 80" {
	local folder
	folder=./$(letters 200)
	mkdir "$folder"
	export FL_RANK=0 FL_SIZE=1
	same "$(fl-serve -q --listen "$folder/$(letters 80)" -- fl-allgather - <<<hi)" hi
	refuses 74 'File name too long' capped fl-serve -q --listen "$folder/$(letters 108)"
	refuses 64 'the address is too long' capped fl-allgather --server "./$(letters 4094)" /dev/null
	refuses 64 'is not an address' capped fl-allgather --server "$(letters 256):1" /dev/null
}

@test "a proxy's URL has up to 8 KiB, and the header of its answer 32 KiB" {
	spawn relay 127.0.0.1:0 ./nobody.sock >relayed
	eventually test -s relayed
	local proxy url
	proxy=$(head -n 1 relayed)
	url=$(letters $((8191 - ${#proxy})))@$proxy
	ask() { capped fl-status --server "$proxy" --insecure --connect-timeout 0 --format records --proxy "$1"; }
	answer() { printf 'HTTP/1.1 200 %s\n\nkind=status bytes=9\nkind=run\n' "$(letters $(($1 - 15)))" >answer; }
	refuses 69 "proxy $proxy: " ask "$url"
	refuses 64 "longer than 8192 bytes" ask "x$url"
	answer 32768
	same "$(ask "$proxy")" kind=run
	answer 32769
	refuses 69 "longer than 32768 bytes" ask "$proxy"
}
