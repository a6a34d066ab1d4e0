#!/usr/bin/env bats
# The limits of fl-budget(1) and fl-mask(1), at each and just past it.
load ../common/helpers

@test "a plan at the limits is answered, and one past them is refused" {
	matches "$(fl-budget --sample-rate 1e-9 --noise 0.001 --rounds 1e9 --delta 1e-30)" "epsilon=[1-9]*"
	matches "$(fl-budget --noise 1000 --rounds 1 --delta 0.999)" "epsilon=0 *"
	refuses 64 "--sample-rate: 9e-10 is not from 1e-09 to 1" fl-budget --sample-rate 9e-10
	refuses 64 "--noise: 1001 is not from 0.001 to 1000" fl-budget --noise 1001
	refuses 64 "--rounds: * from 1 to 1000000000" fl-budget --rounds 1000000001
	refuses 64 '--delta: "1" is not a number from 1e-30 to below 1' fl-budget --delta 1
	refuses 64 '--epsilon: "0" is not a number above 0' fl-budget --epsilon 0
	refuses 64 "--noise: 0.0009 is not from 0.001 to 1000" fl-budget --noise 0.0009
	refuses 64 '--delta: "9e-31" is not a number from 1e-30' fl-budget --delta 9e-31
}

# kits ID...: make their kits, and list them all in the file peers.
kits() {
	local id
	fl-keys init ca
	for id; do
		fl-keys issue ca "$id" -o "$id.kit"
		tar -xOf "$id.kit" cert.pem >>peers
	done
}

@test "a box's weight is up to 2^44" {
	local id
	kits a b c
	echo 0.0078125 >m.txt
	for id in a b c; do
		fl-mask --no-sync --kit $id.kit --peers peers --round 1 --weight $((1 << 44)) m.txt -o $id.box
	done
	same "$(fl-allreduce ./?.box)" 0.0078125
	refuses 64 "--weight: * to $((1 << 44))" \
		fl-mask --kit a.kit --peers peers --round 2 --weight $(((1 << 44) + 1)) m.txt -o out.box
}

# Repeats stand in for 256 kits, which are slow to make. They are refused after they are counted.
@test "a box has up to 256 peers" {
	kits a
	echo 1 >m.txt
	set -- fl-mask --kit a.kit --peers many --round 1 m.txt -o a.box
	until_cut yes peers | head -256 | xargs cat >many
	refuses 65 'many: a is named twice' capped "$@"
	cat peers >>many
	refuses 65 'many: it has 257 certificates, not 2 to 256' capped "$@"
}
