/* What the tests of model files share. They run from the top of the source tree. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/random.h"
#include "model/model.h"
#include "unit.h"

#define FORMS "tests/data/models/"

static struct fl_error error;
static char *scratch_folder;

static inline int make_scratch_folder(void **state)
{
	const char *temporary = getenv("TMPDIR");

	scratch_folder = fl_format("%s/flpipe-models-XXXXXX", temporary ? temporary : "/tmp");
	return mkdtemp(scratch_folder) ? 0 : -1;
}

static inline int remove_scratch_folder(void **state)
{
	const enum fl_code code = fl_remove_tree(scratch_folder, &error);

	free(scratch_folder);
	return code;
}

/* Valid until the next call. */
static inline const char *scratch_path(const char *name)
{
	static char path[4096];

	snprintf(path, sizeof(path), "%s/%s", scratch_folder, name);
	return path;
}

static inline char *random_bytes(struct fl_random *random, size_t size)
{
	char *bytes = fl_alloc(size, 1);

	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)fl_random_next(random);
	return bytes;
}
