/* The packs of a run under --compress.
 *
 * A quantised update is a model of the store, with a label of its own. A lossless pack is only a
 * way to send a model, and the receiver stores the model itself. */
#pragma once
#include "flow/task/task.h"

/* Quantise the checked update at `path` into the store. FL_NO unless the recipe says so. */
enum fl_code fl_update_quantise(const struct fl_store *store, const struct fl_task *task,
				const char *path, struct fl_label *label,
				struct fl_error *err) FL_MUST_USE;

/* How a model of a task travels as a lossless pack. Without a base, it travels whole. */
struct fl_difference {
	struct fl_label base; /* A model that both ends have. */
	bool deltas;
	struct fl_model_options reading;
};

/* How the task's first input travels, and how the update that it has made does. */
struct fl_difference fl_input_difference(const struct fl_task *task);
struct fl_difference fl_update_difference(const struct fl_task *task,
					  const struct fl_label *update);
/* How to unpack a quantised update of the task's base. */
struct fl_difference fl_quantised_difference(const struct fl_task *task);

/* The name of the server's item: the model's short label, and any base's checksum after a "~". */
struct fl_item_name {
	char text[2 * FL_LABEL_SIZE];
};

struct fl_item_name fl_item_name(const struct fl_label *model, const struct fl_label *base);

/* Write the file `pack` from the file `model`, and the reverse. Neither syncs what it writes. */
enum fl_code fl_difference_pack(const struct fl_store *store,
				const struct fl_difference *difference, const char *model,
				const char *pack, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_difference_unpack(const struct fl_store *store,
				  const struct fl_difference *difference, const char *pack,
				  const char *model, struct fl_error *err) FL_MUST_USE;
