/* Whether the files that a reduction names make sense together. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "reduce/files.h"
#include "reduce/job.h"

/* Whether two paths name one file, which need not exist yet. */
static bool same_place(const char *a, const char *b)
{
	char *folder_a = fl_path_parent(a), *folder_b = fl_path_parent(b);
	struct stat first, second;
	const bool found = (stat(a, &first) == 0 && stat(b, &second) == 0) ||
			   (fl_text_is(fl_path_name(a), fl_path_name(b)) &&
			    stat(folder_a, &first) == 0 && stat(folder_b, &second) == 0);

	free(folder_a);
	free(folder_b);
	return found && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

enum fl_code fl_check_paths(const struct fl_reduction *reduction, struct fl_error *err)
{
	const char *option = fl_recipe_needs_base(reduction->recipe);
	size_t from_stdin =
		(size_t)fl_text_is(reduction->base, "-") + fl_text_is(reduction->moments, "-");

	for (size_t i = 0; i < reduction->inputs->count; i++)
		from_stdin += fl_text_is(reduction->inputs->items[i].path, "-");
	if (from_stdin > 1)
		return fl_fail(err, FL_EUSAGE, "standard input can be read only once");
	if (reduction->inputs->count > FL_INPUTS_MAX)
		return fl_fail(err, FL_EUSAGE, "more than %d inputs", FL_INPUTS_MAX);
	if (option && !reduction->base)
		return fl_fail(err, FL_EUSAGE, "--%s needs --base", option);
	if (!reduction->recipe->optimizer && (reduction->moments || reduction->moments_out))
		return fl_fail(err, FL_EUSAGE, "--moments%s needs --optimizer",
			       reduction->moments ? "" : "-out");
	if (reduction->moments_out &&
	    same_place(reduction->moments_out, reduction->output ? reduction->output : "-"))
		return fl_fail(err, FL_EUSAGE, "%s: the model and the moments cannot both go there",
			       reduction->moments_out);
	return FL_OK;
}

static bool is_an_input(const struct fl_reduce_job *job, const char *path)
{
	for (size_t i = 0; i < job->result->count; i++)
		if (job->models[i] && fl_model_is_at(job->models[i], path))
			return true;
	return fl_model_is_at(job->base, path) ||
	       (job->reduction->moments && same_place(job->reduction->moments, path));
}

enum fl_code fl_check_outputs_are_new(const struct fl_reduce_job *job, struct fl_error *err)
{
	const char *const outputs[] = { job->reduction->output, job->reduction->moments_out };

	if (!job->recipe->optimizer && !job->recipe->deltas && !job->reduction->change)
		return FL_OK;
	for (size_t i = 0; i < FL_COUNT(outputs); i++)
		if (outputs[i] && !fl_text_is(outputs[i], "-") && is_an_input(job, outputs[i]))
			return fl_fail(
				err, FL_EUSAGE,
				"%s is an input too: repeating the command would apply the step twice",
				outputs[i]);
	return FL_OK;
}
