#!/usr/bin/env bats
# examples/cron under the real cron, whose clock runs thirty times too fast.
load ../common/helpers
load ../common/cron

@test "cron trains the digits from the example's crontab" {
	needs_namespaces
	enter_cron_home
	sed -i -e "1i HOME=$BATS_TEST_TMPDIR" -e 's/^ROUNDS=.*/ROUNDS=5/' -e '/^\*/s/$/ >>mail 2>\&1/' crontab
	# It sees no other crontab than this one, nor the semaphore of an earlier, killed faketime.
	# shellcheck disable=SC2016
	spawn unshare --net --mount --pid --kill-child sh -ec '
		for folder in /run /dev/shm /etc/cron.d /var/spool/cron; do mount -t tmpfs -o mode=755 empty $folder; done
		mount --bind /dev/null /etc/crontab
		mkdir /var/spool/cron/crontabs
		crontab crontab
		exec faketime -f "+0 x30" cron -f'
	FL_BATS_PATIENCE=300 eventually grep -qs round=5 mail
	same "$(cut -d ' ' -f 1-3 mail)" "$(printf 'round=%d ok=10 missing=0\n' {1..5})"
	matches "$(./train --evaluate models/5.safetensors test)" "* metric=0.[7-9]*"
}
