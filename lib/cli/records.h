/* The options of commands that read or print records. */
#pragma once
#include <argp.h>

#include "record/reader.h"
#include "record/writer.h"

/* --input-format. Its input is an enum fl_input_format. */
extern const struct argp fl_input_format_argp;
/* --format and --fields. Its input is a struct fl_listing. */
extern const struct argp fl_listing_argp;
