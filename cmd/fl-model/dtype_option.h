/* The options of commands that read models. */
#pragma once
#include <argp.h>

#include "model/model.h"

/* --dtype. Its input is a struct fl_model_options. */
extern const struct argp fl_dtype_argp;
