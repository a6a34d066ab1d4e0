#include "serve/core/quota.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

#define BLOCK 4096 /* Even the smallest file takes this much of the disk. */

struct account {
	char name[FL_ID_MAX + 1]; /* First, so that the tree can be searched with a bare name. */
	uint64_t used;
	const struct fl_disk_charge *latest;
};

struct fl_disk_charge {
	struct fl_server *server;
	uint64_t size;
	struct account **accounts;
	size_t count, capacity;
};

struct fl_disk_charge *fl_disk_charge_new(struct fl_server *server, uint64_t size)
{
	if (!server->options->has_quota)
		return NULL;

	struct fl_disk_charge *charge = fl_alloc(1, sizeof(*charge));

	*charge = (struct fl_disk_charge){ server, (size + BLOCK - 1) / BLOCK * BLOCK };
	return charge;
}

static struct account *account_of(struct fl_server *server, const char *name)
{
	struct account *const *found = tfind(name, &server->accounts, fl_text_order);

	if (found)
		return *found;

	struct account *account = fl_alloc(1, sizeof(*account));

	memcpy(account->name, name, strlen(name) + 1);
	if (!tsearch(account, &server->accounts, fl_text_order))
		fl_out_of_memory();
	return account;
}

const char *fl_disk_charge_add(struct fl_disk_charge *charge, const char *name)
{
	if (!charge)
		return NULL;

	struct account *account = account_of(charge->server, name ? name : "");

	if (account->latest != charge) {
		account->latest = charge;
		account->used += charge->size;
		charge->accounts = fl_grow((void *)charge->accounts, &charge->capacity,
					   charge->count + 1, sizeof(struct account *));
		charge->accounts[charge->count++] = account;
	}
	return name ? account->name : NULL;
}

enum fl_code fl_disk_charge_check(const struct fl_disk_charge *charge, struct fl_error *err)
{
	for (size_t i = 0; charge && i < charge->count; i++) {
		const struct account *account = charge->accounts[i];
		const uint64_t quota = charge->server->options->quota,
			       held = account->used - charge->size;

		if (charge->size > quota || held > quota - charge->size)
			return fl_fail(err, FL_EIO,
				       "the server holds %" PRIu64 " bytes for %s, and %" PRIu64
				       " more would pass its --quota of %" PRIu64
				       "; see fl-serve --forget and --retain",
				       held,
				       account->name[0] ? account->name : "callers without a kit",
				       charge->size, quota);
	}
	return FL_OK;
}

void fl_disk_charge_free(struct fl_disk_charge *charge)
{
	if (!charge)
		return;
	for (size_t i = 0; i < charge->count; i++) {
		charge->accounts[i]->used -= charge->size;
		charge->accounts[i]->latest = NULL;
	}
	free((void *)charge->accounts);
	free(charge);
}

void fl_quota_close(struct fl_server *server)
{
	tdestroy(server->accounts, free);
}
