/* The lines between us and a resident trainer: a request for each task, and its answer. */
#pragma once
#include "flow/runner/attempt.h"

/* Append the attempt's request: one JSON object and a newline. */
enum fl_code fl_request_put(struct fl_buffer *line, const struct fl_attempt *attempt,
			    struct fl_error *err) FL_MUST_USE;
/* True if a line of the trainer's stdout is its answer to the attempt. The attempt then has the
 * report, or a failure if the answer is malformed. */
bool fl_request_take_answer(struct fl_attempt *attempt, const char *line);
