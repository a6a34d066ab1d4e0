# Read the log of disk.c, and say where a power cut could lose or break something. A cut keeps only
# the bytes of files that were synced since, and the names in folders that were synced since.
# "trial NAME" starts on a clean disk, "run" starts a command, and "done" is its success.
# In the environment, DISPOSABLE matches further paths that may be lost, and MUST_GO those whose
# removal is what the success promises.

function is_under(path, folder) { return index(path, folder "/") == 1 }
function parent(path) { sub(/\/[^\/]*$/, "", path); return path }
function is_listed(path, list) { return ENVIRON[list] != "" && path ~ ENVIRON[list] }
function is_disposable(path) { return path ~ /\.part(\/|$)|\.idx$/ || is_listed(path, "DISPOSABLE") }
function complain(text) { if (!(text in said)) print trial ": " text; said[text]; status = 1 }

# To one who is told of something else, a new folder that is still empty does not matter.
function fill(path) { for (; path ~ /\//; path = parent(path)) filled[path] }

function check_whole(from, to,    path) {
	for (path in bytes)
		if (path == from || is_under(path, from))
			complain(to " is put in place before the bytes of " path " are safe")
	for (path in names)
		if (is_under(path, from))
			complain(to " is put in place before the name " path " is safe")
	if (last != to && last in names)
		complain(to " is put in place before " last " is safe")
	last = to
}

$1 == "trial" {
	trial = $2 " " $3
	runs = 0
	split("", bytes); split("", names); split("", displaced); split("", filled)
}
$1 == "run" { last = ""; is_fresh = !runs++ }
($1 == "write" || $1 == "remove") && $2 ~ /\.gone$/ && is_fresh {
	for (path in names)
		if (path ~ /\.gone$/ && parent(path) == parent($2))
			complain($2 " is changed before the marker " path " is safe")
}
$1 == "write" || $1 == "remove" { fill($2) }
$1 == "rename" { fill($3) }
$1 == "write" { bytes[$2] }
$1 == "make" { names[$2] }
$1 == "sync" {
	delete bytes[$2]
	for (path in names)
		if (parent(path) == $2)
			delete names[path]
}
$1 == "rename" || $1 == "exchange" {
	if (!is_disposable($3))
		check_whole($2, $3)
	if ($1 == "exchange")
		displaced[$2] = $3
	else if (!is_disposable($2))
		displaced[$3] = $2
	delete names[$2]
	names[$3]
}
$1 == "remove" {
	for (path in displaced)
		if (is_under($2, path) && displaced[path] in names)
			complain("the old " displaced[path] " is emptied before the new one is safe")
	delete bytes[$2]
	delete names[$2]
	if (is_listed($2, "MUST_GO"))
		names[$2]
}
$1 == "done" {
	for (path in bytes)
		if (!is_disposable(path))
			complain("success before the bytes of " path " are safe")
	for (path in names)
		if (!is_disposable(path) && ($2 != "told" || path in filled))
			complain("success before the name " path " is safe")
}
END { exit status }
