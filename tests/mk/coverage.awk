# Sum gcov's listings by folder of lib/, write the lines that never ran to the file `missed`, and
# fail below `target` percent. A header's line counts once, however many files include it.
BEGIN { FS = ":" }
$3 == "Source" && $2 == 0 { file = $4 }
file ~ /^lib\// && $1 ~ /[0-9#]/ && $2 > 0 {
	place = file ":" ($2 + 0)
	text[place] = substr($0, length($1 $2) + 3)
	if ($1 ~ /[0-9]/)
		ran[place] = 1
}

function report(name) {
	return sprintf("%-16s %6d of %6d lines %6.1f%%", name, hits[name], lines[name],
		100 * hits[name] / lines[name])
}

END {
	by_place = "sort -t : -k 1,1 -k 2,2n >" missed
	for (place in text) {
		split(place, path, "/")
		folder = "lib/" path[2]
		lines[folder]++; lines["lib"]++
		if (place in ran) {
			hits[folder]++; hits["lib"]++
		} else {
			print place ":" text[place] | by_place
		}
	}
	close(by_place)
	for (folder in lines)
		if (folder != "lib")
			print report(folder) | "sort"
	close("sort")
	if (!lines["lib"])
		exit 1
	print report("lib") " (target " target "%)"
	exit 100 * hits["lib"] < target * lines["lib"]
}
