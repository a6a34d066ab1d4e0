#!/usr/bin/env bats
# examples/statistics.
load ../common/helpers

STATISTICS=$ROOT/examples/statistics

@test "the sites' masked statistics are those of the pooled table, as their README shows" {
	echo "cd '$PWD'" >prelude
	outside_bats "$ROOT/tests/manual/try" "$STATISTICS/README.md" prelude
	tail -n +2 "$ROOT/examples/digits/digits.csv" | cut -d, -f37 >pooled
	run -0 "$STATISTICS/describe" 0 3 <total.txt
	same "${lines[0]}" "$(LC_ALL=C awk '{ values[NR] = $1; sum += $1 } END {
		for (row in values) squares += (values[row] - sum / NR) ^ 2
		printf "count=%d mean=%.4f variance=%.4f", NR, sum / NR, squares / (NR - 1) }' pooled)"
	for bin in {0..5}; do
		low=$((3 * bin))
		same "${lines[bin + 1]}" "from=$low below=$((low + 3)) count=$(grep -cxFf <(seq $low $((low + 2))) pooled)"
	done
}

@test "the statistics skip empty cells, keep a small variance of large values, and refuse other cells" {
	printf 'id,mass\r\na,1000000000.25\r\nb,\r\nc,1000000001.75\r\n' >table.csv
	same "$("$STATISTICS/sums" mass 1e9 1 2 table.csv | "$STATISTICS/describe" 1e9 1 | xargs)" \
		"count=2 mean=1000000001.0000 variance=1.1250 from=1000000000 below=1000000001 count=1 from=1000000001 below=1000000002 count=1"
	run -65 "$STATISTICS/sums" age 0 1 2 table.csv
	same "$output" "sums: table.csv:1: no column age"
	for cell in NA 1kg -1 2 '"1,5"'; do
		printf 'mass\n1\n%s\n' "$cell" >table.csv
		run -65 "$STATISTICS/sums" mass 0 1 2 table.csv
		matches "$output" 'sums: table.csv:3: *'
	done
}
