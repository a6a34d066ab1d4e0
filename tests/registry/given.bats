#!/usr/bin/env bats
# fl-select --from: a cohort that is chosen by hand.
load ../common/helpers

setup() {
	enter_scratch
	printf 'id=%s\n' a b c 'd online=no' | fl-register
}

@test "the listed clients are the round's cohort, from a list, a table or records" {
	printf 'c\na\n' >list
	same "$(fl-select --from list | xargs)" 'a c'
	same "$(printf 'score,Client ID\n1,b\n' | fl-select --from - --lease 1h)" b
	same "$(fl-register --list --where id=c | fl-select --from - --dry-run)" c
	same "$(fl-select --from list --round 2)" b
	same "$(fl-status --rounds --fields policy,cohort,eligible | xargs)" \
		'policy=given cohort=2 eligible=3 policy=given cohort=1 eligible=3'
}

@test "an unknown, repeated or ineligible id, or none, is refused and opens no round" {
	refuses 65 'standard input: z is not registered' fl-select --from - <<<$'a\nz'
	refuses 65 'standard input: a is named twice' fl-select --from - <<<$'a\nb\na'
	refuses 75 'standard input: d is not eligible now' fl-select --from - <<<d
	refuses 75 'a is not eligible now' fl-select --from - --where id=b <<<a
	refuses 75 '/dev/null: no client is named' fl-select --from /dev/null
	refuses 66 'absent: No such file' fl-select --from absent
	refuses 64 '--from names the whole cohort' fl-select --from - -k 2
	same "$(fl-status --rounds)" ""
}
