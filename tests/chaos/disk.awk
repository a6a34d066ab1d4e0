# Read a run's or a site's events from tests/faults/disk.c, and say where a power cut could do harm.
# With lost=yes, list instead the new names that a cut at the end could take.

function parent(path) { sub(/\/[^\/]*$/, "", path); return path }
function is_model(path) { return path ~ /models\/(.*\/)?[0-9a-f]+\.txt$/ }
function is_disposable(path) { return path ~ /\.(part|idx|lock)$|\/(logs|\.work)(\/|$)|\/merged\./ }
function complain(text) { if (!lost) { print "event " NR ": " text; status = 1 } }

# A store is synced once for many models. Any other file is safe before the next step.
awaited && $1 != "fault" && $1 != "run" && !is_disposable($2) && $0 != "sync " parent(awaited) " " {
	complain($1 " " $2 " comes before " awaited " is safe")
}
!is_disposable($2) { awaited = "" }

$1 == "write" { bytes[$2] }
$1 == "make" { fresh[$2]; known[$2] }
$1 == "sync" {
	delete bytes[$2]
	for (path in fresh)
		if (parent(path) == $2)
			delete fresh[path]
}
$1 == "rename" {
	if ($2 in bytes && !is_disposable($3))
		complain($3 " is put in place before its bytes are safe")
	if ($3 ~ /\/runs\//)
		for (path in fresh)
			if (is_model(path))
				complain($3 " is put in place before " path " is safe")
	if (!($3 in known))
		fresh[$3]
	if (!is_model($3) && !is_disposable($3))
		awaited = $3
	if ($2 in bytes)
		bytes[$3]
	else
		delete bytes[$3]
	known[$3]
}
$1 == "remove" && is_model($2) && "./fl.state" in bytes {
	complain($2 " is removed before the state is safe")
}
$1 == "remove" || $1 == "rename" { delete bytes[$2]; delete fresh[$2]; delete known[$2] }
$1 == "done" {
	for (path in bytes)
		if (!is_disposable(path))
			complain("success before the bytes of " path " are safe")
	for (path in fresh)
		if (!is_disposable(path))
			complain("success before the name " path " is safe")
}
END {
	if (lost)
		for (path in fresh)
			print path
	exit status
}
