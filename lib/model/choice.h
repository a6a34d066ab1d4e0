/* Choosing tensors by name, as --only and --except do. */
#pragma once
#include "model/layout.h"

#define FL_PATTERNS_MAX 100

/* Shell patterns. Their strings are borrowed. */
struct fl_patterns {
	const char *globs[FL_PATTERNS_MAX];
	size_t count;
};

/* FL_EUSAGE if there are too many. The message has no place. */
enum fl_code fl_patterns_add(struct fl_patterns *patterns, const char *glob,
			     struct fl_error *err) FL_MUST_USE;
bool fl_patterns_match(const struct fl_patterns *patterns, const char *name);
bool fl_layout_has_match(const struct fl_layout *layout, const char *glob);

/* The tensors that match `only`, or all if that is empty, less those that match `except`. */
struct fl_tensor_choice {
	struct fl_patterns only, except;
};

static inline bool fl_choice_has_patterns(const struct fl_tensor_choice *choice)
{
	return choice->only.count || choice->except.count;
}

bool fl_choice_takes(const struct fl_tensor_choice *choice, const char *name); /* NULL takes all. */
/* FL_EUSAGE if a pattern matches no tensor, or if no tensor is left. */
enum fl_code fl_choice_check(const struct fl_tensor_choice *choice, const struct fl_layout *layout,
			     struct fl_error *err) FL_MUST_USE;
