# How runs and sites end, for runs.bash and sites.bash.

# ends_with STATUS PID
ends_with() {
	local code=0
	wait "$2" || code=$?
	same "$code" "$1"
}

# falls_silent ID: make a disconnected site go offline, by calling in its name with a silence of
# 0.1 s. A short --silence on the site itself could run out too early on a busy machine.
falls_silent() {
	eventually calls_briefly "$1"
}

calls_briefly() {
	printf '%s\n' "kind=mailbox wire=1 site=$1 token=0000000000000001 silence=0.1" "await open" |
		mail-probe &>/dev/null
}
