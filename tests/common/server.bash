# For files whose tests leave a server running as FL_SERVER_PID.

# Ask the server to stop, since a sanitized server looks for leaks only when it exits. It must exit 0.
teardown() {
	local code=0
	if [[ ${FL_SERVER_PID-} && ${BATS_TEST_COMPLETED-} ]] && kill "$FL_SERVER_PID" 2>/dev/null; then
		wait "$FL_SERVER_PID" || code=$?
	fi
	end_spawned || code=$?
	return "$code"
}

# serve_capped OPTION...: `serve`, under the caps of `capped`.
serve_capped() {
	serve "$@"
	capped --pid "$FL_SERVER_PID"
}
