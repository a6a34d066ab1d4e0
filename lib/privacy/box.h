/* Boxes: updates that are masked in one step, for pipes and folders, as fl-mask(1) describes. Each
 * pair of sites shares a mask that comes from their kits, so only the sum of all boxes shows. */
#pragma once
#include "privacy/mask_plan.h"
#include "privacy/words.h"
#include "record/stored_format.h"

extern const struct fl_stored_format fl_box_format;

/* box_writer.c. The options of fl-mask. */
struct fl_masking {
	const char *kit, *peers, *run;
	const char *journal; /* NULL: KIT.masks. */
	uint32_t round;
	const char *model, *base, *output; /* `base` may be NULL. */
	struct fl_recipe recipe; /* Its clip and dtype count. */
	uint64_t weight;
	size_t min_sites;
	unsigned output_flags; /* enum fl_output_flags. The journal is synced in any case. */
};

enum fl_code fl_mask_model(const struct fl_masking *masking, struct fl_error *err) FL_MUST_USE;

/* box_reader.c. Whether the input begins as a box does. Nothing of a pipe is used up. */
bool fl_is_box(const char *path);
/* Sum a box from every site of the plan, in the place of fl_reduce_files. A missing one is
 * FL_ELATER. */
enum fl_code fl_reduce_boxes(const struct fl_reduction *reduction, struct fl_reduce_result *result,
			     struct fl_error *err) FL_MUST_USE;
