#include "model/choice.h"

#include <fnmatch.h>

enum fl_code fl_patterns_add(struct fl_patterns *patterns, const char *glob, struct fl_error *err)
{
	if (patterns->count == FL_PATTERNS_MAX)
		return fl_fail(err, FL_EUSAGE, "more than %d patterns", FL_PATTERNS_MAX);
	patterns->globs[patterns->count++] = glob;
	return FL_OK;
}

bool fl_patterns_match(const struct fl_patterns *patterns, const char *name)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (fnmatch(patterns->globs[i], name, 0) == 0)
			return true;
	return false;
}

bool fl_layout_has_match(const struct fl_layout *layout, const char *glob)
{
	for (size_t i = 0; i < layout->count; i++)
		if (fnmatch(glob, layout->tensors[i].name, 0) == 0)
			return true;
	return false;
}

bool fl_choice_takes(const struct fl_tensor_choice *choice, const char *name)
{
	return !choice || ((choice->only.count == 0 || fl_patterns_match(&choice->only, name)) &&
			   !fl_patterns_match(&choice->except, name));
}

static enum fl_code check_patterns(const char *flag, const struct fl_patterns *patterns,
				   const struct fl_layout *layout, struct fl_error *err)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (!fl_layout_has_match(layout, patterns->globs[i]))
			return fl_fail(err, FL_EUSAGE, "%s: no tensor matches \"%s\"", flag,
				       patterns->globs[i]);
	return FL_OK;
}

enum fl_code fl_choice_check(const struct fl_tensor_choice *choice, const struct fl_layout *layout,
			     struct fl_error *err)
{
	FL_TRY(check_patterns("--only", &choice->only, layout, err));
	FL_TRY(check_patterns("--except", &choice->except, layout, err));
	for (size_t i = 0; i < layout->count; i++)
		if (fl_choice_takes(choice, layout->tensors[i].name))
			return FL_OK;
	return fl_fail(err, FL_EUSAGE, "--except: it leaves no tensor");
}
