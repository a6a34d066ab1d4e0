#include "flow/task/environment.h"

#include <unistd.h>

#include "base/text.h"

/* A task's variables are never inherited, as they would be by an fl-run inside a trainer. */
static bool is_task_variable(const char *variable)
{
	static const char *const starts[] = {
		"FL_TASK=",	   "FL_RUN=",	"FL_RUN_TOKEN=", "FL_ID=",   "FL_ROUND=",
		"FL_ROUNDS=",	   "FL_MODEL=", "FL_OUTPUT=",	 "FL_KEPT=", "FL_KEEP=",
		"FL_REPORT_FILE=", "FL_JOB=",	"FL_PARAM_"
	};

	for (size_t i = 0; i < FL_COUNT(starts) && *variable == 'F'; i++)
		if (fl_text_starts(variable, starts[i]))
			return true;
	return false;
}

/* Whether `variables` sets one of this name. FL_SECONDS and FL_STEPS are inherited otherwise, since
 * a user's script may have its own use for those names. */
static bool is_replaced(const char *variable, const struct fl_buffer *variables)
{
	const size_t length = strcspn(variable, "=") + 1;

	for (const char *at = fl_buffer_text(variables); *at && *variable == 'F';
	     at = fl_text_next(at))
		if (strncmp(at, variable, length) == 0)
			return true;
	return false;
}

void fl_add_environment(struct fl_buffer *pointers, const struct fl_buffer *variables)
{
	char *const last[] = { NULL };

	for (char *at = variables->data; at && at < variables->data + variables->size;
	     at += strlen(at) + 1)
		fl_buffer_add(pointers, &at, sizeof(at));
	for (char **at = environ; *at; at++)
		if (!is_task_variable(*at) && !is_replaced(*at, variables))
			fl_buffer_add(pointers, at, sizeof(*at));
	fl_buffer_add(pointers, last, sizeof(last));
}
