# The gRPC server against messages that are written by hand.
# shellcheck disable=SC2030,SC2031 # Each test has variables of its own.
load ../common/helpers
load ../common/grpc

SERVICE=/xgboost.collective.federated.Federated
LEGACY=/xgboost.federated.Federated

# raw HEX prints the bytes, and message HEX puts gRPC's flag and length before them.
raw() { printf %b "$(tr -d ' ' <<<"$1" | sed 's/../\\x&/g')"; }
message() { raw "$(printf 00%08x "$(raw "$1" | wc -c)")$1"; }

# send PATH [FRAME_SIZE] <BODY
send() { grpc-send "$ADDRESS" "$1" "${2-16384}" whole; }

# send_as RANK PATH HEX [MANNER]
send_as() {
	message "$3" >"body.$1"
	as "$1" sh -c "grpc-send $ADDRESS $2 16384 ${4-whole} <body.$1"
}

@test "fields come in any order, unknown ones are skipped, and frames end at any byte" {
	serve_grpc 1
	unknown="38 ff01  41 0102030405060708  4a 02 1a1a  55 01020304  5b 1a01ff 1001 5c  fa07 00"
	for size in 1 2 3 5 7 16384; do
		same "$(message "28 02 $unknown 1a 02 0102  20 08 10 00 08 00" | send $SERVICE/Allreduce $size)" \
			"00000000040a020102[OK]"
	done
	same "$(message "1a 01 aa 1a 02 bbcc" | send $SERVICE/Allgather)" "00000000040a02bbcc[OK]"
}

@test "an empty message is a call, and its reply has five bytes" {
	serve_grpc 1
	for method in Allgather AllgatherV Allreduce Broadcast; do
		same "$(message "" | send $SERVICE/$method)" "0000000000[OK]"
	done
}

@test "a malformed call gets its status, and a waiting job goes on" {
	serve_grpc 2
	send_as 0 $SERVICE/AllgatherV "1a 01 aa"
	call=$SERVICE/AllgatherV
	same "$(raw "00 00000009 1a07aa" | send $call)" "[INTERNAL] the message is cut short"
	same "$(raw "00 0000" | send $call)" "[INTERNAL] the message is cut short"
	same "$(message "1a 07 aa" | send $call)" "[INTERNAL] the message is not valid protobuf"
	matches "$(raw "00 80000000" | send $call)" "?RESOURCE_EXHAUSTED] *2147483648 bytes*"
	matches "$(raw "01 00000000" | send $call)" "?UNIMPLEMENTED] the message is compressed*"
	matches "$(raw "00 00000000 00 00000000" | send $call)" "?UNIMPLEMENTED] *second message"
	matches "$(raw "" | send $call)" "?UNIMPLEMENTED] *no message"
	matches "$(message "" | send $SERVICE/Scatter)" "?UNIMPLEMENTED] */Scatter is not a method*"
	matches "$(message "" | send $LEGACY/AllgatherV)" "?UNIMPLEMENTED]*"
	echo "GET / HTTP/1.0" >"/dev/tcp/${ADDRESS/://}"
	same "$(message "10 01 1a 01 bb" | send $call)" "00000000040a02aabb[OK]"
	ends 0 0 "*aabb?OK]"
}

@test "a rank out of range is refused alone, and a root out of range fails all" {
	serve_grpc 2
	matches "$(message "10 02" | send $SERVICE/Allreduce)" "?INVALID_ARGUMENT] rank 2 is not from 0 to 1*"
	matches "$(message "10 ffffffffffffffffff01" | send $SERVICE/Allreduce)" "*] rank -1 is not*"
	send_as 0 $SERVICE/Broadcast "1a 01 aa"
	send_as 1 $SERVICE/Broadcast "10 01 20 05"
	for rank in 0 1; do ends $rank 0 "?INVALID_ARGUMENT] seq 0: rank 1 has root 5, which is not*"; done
	all_print "" fl-allgather --live /dev/null
}

@test "a reduction that makes no sense is refused by rank and cause" {
	serve_grpc 1
	refusal() { message "$2" | send "$1/Allreduce" | sed 's/^.INVALID_ARGUMENT. seq 0: rank 0 has //'; }
	same "$(refusal $SERVICE "20 0c")" "the unknown type 12"
	same "$(refusal $LEGACY "20 08")" "the unknown type 8"
	same "$(refusal $SERVICE "28 06")" "the unknown op 6"
	same "$(refusal $SERVICE "20 01 28 03")" "op and, which is not for FLOAT"
	same "$(refusal $SERVICE "1a 03 010203 20 01")" "3 bytes, which are not whole elements of FLOAT"
}

@test "the legacy dialect has its own type numbers, and an Allgather of whole buffers" {
	serve_grpc 2
	send_as 0 $LEGACY/Allreduce "1a 04 ff000000 20 02 28 02"
	same "$(message "10 01 1a 04 01000000 20 02 28 02" | send $LEGACY/Allreduce)" "00000000060a0400010000[OK]"
	send_as 0 $LEGACY/Allgather "08 01 1a 04 aabb0000"
	same "$(message "08 01 10 01 1a 04 1111ccdd" | send $LEGACY/Allgather)" "00000000060a04aabbccdd[OK]"
}

@test "a worker that stalls in its request is told so, and costs little whatever it declares" {
	serve_grpc 1 --grpc-timeout 0.1
	same "$(raw "00 7fffffff 1a f0ffffff07 aa" | grpc-send "$ADDRESS" $SERVICE/Allgather 99 stall)" \
		"[DEADLINE_EXCEEDED] waited 0.1s for the rest of the request"
	[[ -n ${FL_SANITIZED-} ]] || (($(awk '/VmHWM/ { print $2 }' "/proc/$SERVER/status") < 32768))
}

@test "a worker that stops reading its reply is named to the others" {
	truncate -s 16M large
	serve_grpc 2
	send_as 1 $SERVICE/Broadcast "10 01" deaf
	eventually present 1
	refuses 75 "DEADLINE_EXCEEDED: seq 0: waited 0.5s for rank 1, stalled in mid-transfer" \
		fl-broadcast --live --rank 0 --root 0 --timeout 0.5 large -o copy
	[[ ! -e copy ]]
	all_print "" fl-allgather --live /dev/null
}

@test "nobody times out while a slow request is still arriving" {
	serve_grpc 2
	{ raw "00 00190006 1001 1a 808064" && head -c 1600K /dev/zero; } >body
	as 1 sh -c "grpc-send $ADDRESS $SERVICE/Broadcast 16384 slow <body"
	run -0 fl-broadcast --live --rank 0 --root 0 --timeout 4 - <<<a
	ends 1 0 "*610a?OK]"
}

@test "a connection carries 100 calls and one for each worker, and the next is refused alone" {
	serve_grpc 1
	capped --pid "$SERVER"
	text() { printf '%02x%s' ${#1} "$(printf %s "$1" | od -An -v -tx1 | tr -d ' \n')"; }
	headers=838604$(text $SERVICE/Allgather)01$(text hub)0f10$(text application/grpc)
	frames=000000040000000000
	for ((stream = 1; stream <= 203; stream += 2)); do
		printf -v frames '%s%06x0104%08x%s' "$frames" $((${#headers} / 2)) $stream "$headers"
	done
	exec 5<>"/dev/tcp/${ADDRESS/://}"
	spawn sh -c 'exec cat <&5' >answer
	{ printf 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n' && raw "$frames"; } >&5
	resets() { od -An -v -tx1 answer | tr -d ' \n' | grep -oE '0000040300.{16}'; }
	eventually resets
	same "$(resets)" 0000040300000000cb00000007
	all_print "" fl-allgather --live /dev/null
}
