/* What a store remembers of its models' bytes, so that it need not read them again. */
#include <search.h>
#include <stdlib.h>

#include "base/memory.h"
#include "flow/task/store.h"

struct kept_survey {
	struct fl_label label; /* First, so that a label can be the key. */
	struct fl_survey *survey;
};

static int by_label(const void *a, const void *b)
{
	return strcmp(((const struct fl_label *)a)->text, ((const struct fl_label *)b)->text);
}

static void free_entry(void *entry)
{
	fl_survey_free(((struct kept_survey *)entry)->survey);
	free(entry);
}

void fl_store_keep_survey(const struct fl_store *store, const struct fl_label *label,
			  struct fl_survey *survey)
{
	struct kept_survey *entry = fl_alloc(1, sizeof(*entry)), **node = NULL;

	*entry = (struct kept_survey){ *label, survey };
	if (store->surveys && survey) {
		pthread_mutex_lock(&store->surveys->lock);
		node = tsearch(entry, &store->surveys->tree, by_label);
		entry = node && *node == entry ? NULL : entry;
		pthread_mutex_unlock(&store->surveys->lock);
	}
	if (entry)
		free_entry(entry);
}

const struct fl_survey *fl_store_survey(const struct fl_store *store, const struct fl_label *label)
{
	if (!store->surveys)
		return NULL;
	pthread_mutex_lock(&store->surveys->lock);

	struct kept_survey **node = tfind(label, &store->surveys->tree, by_label);
	const struct fl_survey *survey = node ? (*node)->survey : NULL;

	pthread_mutex_unlock(&store->surveys->lock);
	return survey;
}

void fl_store_drop_surveys(const struct fl_store *store)
{
	if (!store->surveys)
		return;
	pthread_mutex_lock(&store->surveys->lock);
	tdestroy(store->surveys->tree, free_entry);
	store->surveys->tree = NULL;
	pthread_mutex_unlock(&store->surveys->lock);
}
