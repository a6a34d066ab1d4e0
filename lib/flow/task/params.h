/* A run's parameters and its name, which reach trainers. Both are limited to characters that no
 * shell acts on, so that a coordinator's text cannot become a command at a site. Parameters are
 * kept as one line of a record, sorted by key. */
#pragma once
#include "record/record.h"

#define FL_PARAMS_MAX 64
#define FL_PARAMS_SIZE_MAX 4096 /* Bytes in the line. */
#define FL_RUN_NAME_MAX 64

bool fl_run_name_valid(const char *name);
/* Split a copy of `params`, which may be NULL, into `record`, whose strings then lie in `room`.
 * FL_EDATA for a bad key or value, or too many. */
enum fl_code fl_params_split(struct fl_record *record, char room[FL_PARAMS_SIZE_MAX + 1],
			     const char *params, struct fl_error *err) FL_MUST_USE;
/* Add KEY=VALUE to the line, in place of an earlier value of that key. */
enum fl_code fl_params_set(struct fl_buffer *params, const char *assignment,
			   struct fl_error *err) FL_MUST_USE;
/* Append each parameter as a round records it, as param_KEY. */
enum fl_code fl_params_put_recorded(struct fl_buffer *fields, const char *params,
				    struct fl_error *err) FL_MUST_USE;
