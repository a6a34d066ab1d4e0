/* What fl-model is asked to do, and its verbs. */
#pragma once
#include "record/writer.h"
#include "reduce/convert.h"
#include "reduce/pack/pack.h"

struct fl_model_job {
	const struct verb *verb;
	const char *operands[2];
	struct fl_model *models[2]; /* A verb opens them, and the caller closes them. */
	struct fl_model_options reading;
	struct fl_listing listing;
	struct fl_tensor_choice choice;
	struct fl_conversion conversion;
	struct fl_packing packing;
	struct fl_patterns plain;
	const char *to, *base, *output, *mode;
	double tolerance;
	bool is_summary, has_tolerance, no_sync;
};

enum fl_code fl_verb_info(struct fl_model_job *job, struct fl_error *err);
enum fl_code fl_verb_cat(struct fl_model_job *job, struct fl_error *err);
enum fl_code fl_verb_convert(struct fl_model_job *job, struct fl_error *err);
enum fl_code fl_verb_diff(struct fl_model_job *job, struct fl_error *err);
enum fl_code fl_verb_pack(struct fl_model_job *job, struct fl_error *err);
enum fl_code fl_verb_unpack(struct fl_model_job *job, struct fl_error *err);
