/* What gives a model's numbers their meaning: its tokenizer, configuration and list of classes. */
#pragma once
#include "model/model.h"

/* Whether a checkpoint's value of this dotted name would be a list of classes or of tokens. */
bool fl_is_class_list_name(const char *name);
/* Warn, once for each setting, of a model that disagrees with the first. Only settings that both
 * have are compared, and adapters' ranks and scales only `with_scales`. */
void fl_warn_of_settings(struct fl_model *const *models, size_t n, bool with_scales,
			 const struct fl_observer *observer);
