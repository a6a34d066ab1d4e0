/* What lies beside the weights in a model's folder: configuration, tokenizer, model card. */
#pragma once
#include "base/error.h"

struct fl_model_output;
/* Copy the side files of the output's `like` into its folder. */
enum fl_code fl_copy_side_files(const struct fl_model_output *output,
				struct fl_error *err) FL_MUST_USE;
