#include "rounds/query.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

static struct fl_named_key *find(const struct fl_named_keys *keys, const char *name)
{
	for (size_t i = 0; i < keys->count; i++)
		if (fl_text_is(keys->items[i].name, name))
			return &keys->items[i];
	return NULL;
}

void fl_named_keys_add(struct fl_named_keys *keys, const char *name)
{
	if (find(keys, name))
		return;
	keys->items = fl_resize(keys->items, keys->count + 1, sizeof(*keys->items));
	keys->items[keys->count++] = (struct fl_named_key){ fl_strdup(name) };
}

bool fl_named_keys_mark(const struct fl_named_keys *keys, const char *name)
{
	struct fl_named_key *key = find(keys, name);

	if (key)
		key->is_found = true;
	return key;
}

enum fl_code fl_named_keys_check(const struct fl_named_keys *keys, const char *flag,
				 struct fl_error *err)
{
	for (size_t i = 0; i < keys->count; i++)
		if (!keys->items[i].is_found)
			return fl_fail(err, FL_EUSAGE, "%s: no round has a value for \"%s\"", flag,
				       keys->items[i].name);
	return FL_OK;
}

void fl_named_keys_free(struct fl_named_keys *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		free(keys->items[i].name);
	free(keys->items);
	*keys = (struct fl_named_keys){ 0 };
}
