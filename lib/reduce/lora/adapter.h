/* How peft names the factors of a LoRA adapter, and what its adapter_config.json says of them. A
 * layer changes by scale x B A, where A has `rank` rows and B as many columns. */
#pragma once
#include <jansson.h>

#include "model/model.h"

/* The dimension that is the rank: 0 for an A, 1 for a B, and -1 for any other tensor. */
int fl_lora_rank_dimension(const struct fl_tensor *tensor);
/* For the name of a factor: that of the other in its pair; and the path of its configuration within
 * the model's folder. The caller frees both. */
char *fl_lora_partner_name(const char *factor);
char *fl_lora_config_name(const char *factor);
bool fl_lora_is_of_embedding(const char *factor);

/* A zeroed one is that of an adapter without a configuration, and may be closed. */
struct fl_lora_config {
	char *path;
	json_t *json;
};

/* `name` is as fl_lora_config_name gives it. A model that has no such file is no error. */
enum fl_code fl_lora_config_open(struct fl_lora_config *config, const struct fl_model *model,
				 const char *name, struct fl_error *err) FL_MUST_USE;
void fl_lora_config_close(struct fl_lora_config *config);
/* The scale of the factor's layer at that rank, which is 1 without a configuration. */
enum fl_code fl_lora_scale(const struct fl_lora_config *config, const char *factor, size_t rank,
			   double *scale, struct fl_error *err) FL_MUST_USE;
/* Record a layer's rank. The first to be recorded replaces all that the configuration had. */
void fl_lora_config_set_rank(struct fl_lora_config *config, const char *factor, size_t rank,
			     bool is_first);
