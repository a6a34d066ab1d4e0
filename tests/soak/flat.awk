# Read columns of samples under a line of names, and fail if one grows. The first quarter warms up.
# Jobs come in bursts, so the means of the second and the last quarter are compared, with room for a
# tenth more and for chance. What grew with each job would be up by more than a half.

function mean(column, quarter,    first, last, row, sum) {
	first = int(rows * (quarter - 1) / 4) + 1
	last = int(rows * quarter / 4)
	for (row = first; row <= last; row++)
		sum += value[row, column]
	return sum / (last - first + 1)
}

BEGIN { split("512 1 3 1024 8", chance) }
NR == 1 { columns = split($0, name); next }
{
	rows++
	for (column = 1; column <= columns; column++) {
		value[rows, column] = $column
		if ($column > peak[column])
			peak[column] = $column
	}
}
END {
	printf "%-12s %9s %9s %9s %9s %9s\n", "quarter", 1, 2, 3, 4, "peak"
	for (column = 1; column <= columns; column++) {
		grows = mean(column, 4) > mean(column, 2) * 1.1 + chance[column]
		if (sanitized && column == 1) # Sanitizers hold on to what is freed.
			grows = 0
		printf "%-12s", name[column]
		for (quarter = 1; quarter <= 4; quarter++)
			printf " %9.1f", mean(column, quarter)
		printf " %9d  %s\n", peak[column], grows ? "GROWS" : "flat"
		failed += grows
	}
	exit failed > 0
}
