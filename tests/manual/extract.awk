# Split a page's examples into steps, as files in the folder `into`, named by their line:
#   N.sh    commands      N.out   what they print, if they had prompts
#   N.file  a file's name, then its text
# It reads mdoc's EXAMPLES section, or Markdown's sh blocks.

function unescape(text) {
	gsub(/\\&/, "", text)
	gsub(/\\\(aq/, "'", text)
	gsub(/\\\(dq/, "\"", text)
	gsub(/\\-/, "-", text)
	gsub(/\\e/, "\\", text)
	return text
}

function begin() {
	step = sprintf("%s/%05d", into, FNR)
	first = 1
	if (file != "")
		print file >(step ".file")
}

function add(line) {
	if (first && file == "" && (prompts = line ~ /^\$ /))
		printf "" >(step ".out")
	first = 0
	if (file != "") {
		print line >(step ".file")
	} else if (!prompts || continues || sub(/^\$ /, "", line)) {
		print line >(step ".sh")
		continues = line ~ /(\\|\||&&)$/
	} else {
		print line >(step ".out")
	}
}

function end() {
	step = file = ""
}

FILENAME ~ /\.md$/ {
	if (/^<!-- file: .* -->$/)
		file = $3
	else if (/^```/ && step != "")
		end()
	else if (/^```sh$/ || (/^```/ && file != ""))
		begin()
	else if (step != "")
		add($0)
	next
}

/^\.Sh / { in_examples = $2 == "EXAMPLES" }
!in_examples { next }
/^\.\\" file: / { file = $3; next }
/^\.Bd -literal/ { begin(); next }
/^\.Ed/ { end(); next }
/^\.Dl / { begin(); add(unescape(substr($0, 5))); end(); next }
step != "" { add(unescape($0)) }
