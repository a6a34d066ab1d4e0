/* A CA and kits in a scratch folder, for the tests of what uses them. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "keys/authority.h"
#include "keys/certificate.h"
#include "unit.h"

static char kits_folder[] = "/tmp/flpipe-kits-XXXXXX";

/* Writes NAME.kit. A server's is for the host NAME. */
static inline void issue(const char *ca, const char *name, enum fl_role role, double lifetime)
{
	struct fl_grant grant = { .holder = { .role = role, .rank = 2 }, .lifetime = lifetime };
	char path[FL_ID_MAX + 8];
	struct fl_error err;

	snprintf(grant.holder.name, sizeof(grant.holder.name), "%s", name);
	snprintf(path, sizeof(path), "%.100s.kit", name);
	assert_ok(fl_authority_init(ca, &err), &err);
	assert_ok(fl_authority_issue(ca, &grant, path, &err), &err);
}

static inline int enter_kits_folder(void **state)
{
	return !mkdtemp(kits_folder) || chdir(kits_folder) != 0;
}

static inline int remove_kits_folder(void **state)
{
	struct fl_error err;

	return (int)fl_remove_tree(kits_folder, &err);
}

static inline void assert_says(const struct fl_error *err, enum fl_code code, const char *words)
{
	if (err->code != code || !strstr(err->message, words))
		fail_msg("wanted %d \"%s\", got %d \"%s\"", code, words, err->code, err->message);
}
