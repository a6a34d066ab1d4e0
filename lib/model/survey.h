/* What one pass over a file's bytes can tell without knowing its format, so that a file can be
 * checked as it arrives.
 *
 * For each block it has the CRC, from which that of a zip's member follows. And for each of the
 * eight places in a word, it has the greatest byte there without its top bit. A float's last byte
 * holds most of its exponent, so floats are finite where the greatest of those bytes is small
 * enough. */
#pragma once
#include "model/model.h"

struct fl_survey;

struct fl_survey *fl_survey_new(void);
/* Take the file's next bytes. It is an fl_block_taker, whose context is the survey. */
void fl_survey_add(void *context, const void *bytes, size_t size);
void fl_survey_free(struct fl_survey *survey); /* Accepts NULL. */

/* A survey as bytes for another process on this host, and back. Parsing gives NULL unless `size`
 * is right for a file of `length` bytes. */
void fl_survey_put(struct fl_buffer *bytes, const struct fl_survey *survey);
struct fl_survey *fl_survey_parse(const void *bytes, size_t size, uint64_t length);

/* Read the file at `path` for its survey and its checksum. Free the survey, on failure too. */
enum fl_code fl_file_survey(const char *path, struct fl_survey **survey, uint64_t *checksum,
			    struct fl_error *err) FL_MUST_USE;

/* Read all of a model's files once, for their survey and fl_model_checksum's value, and use that
 * survey. The caller frees it, once the model's reads have ended. It is NULL on failure. */
enum fl_code fl_model_survey(struct fl_model *model, struct fl_survey **survey, uint64_t *checksum,
			     struct fl_error *err) FL_MUST_USE;
/* Rely on a survey of the model's files, in fl_model_verify and fl_model_is_surely_finite.
 * False if it is of files of other sizes. */
bool fl_model_use_survey(struct fl_model *model, const struct fl_survey *survey);
/* Whether the survey proves the elements finite. False if only reading them could tell. */
bool fl_model_is_surely_finite(const struct fl_model *model, size_t tensor, uint64_t first,
			       size_t count);
/* The reverse of using a survey: have fl_model_verify refuse the model unless the bytes that were
 * read from it are the surveyed ones. False if that cannot be done. */
bool fl_model_expect_survey(struct fl_model *model, const struct fl_survey *survey);
