/* A word is a site's report of its progress. The server keeps each site's latest. */
#pragma once
#include "record/record.h"

/* Zeroed, it means that the site has reported nothing. */
struct fl_word {
	char *run, *action, *error; /* Each may be NULL. */
	uint64_t token, round;
	bool is_done;
	double changed; /* Unix time. */
};

/* Take in a kind=word line. Within a run the round never falls, an error is replaced but not
 * cleared, and only a later round undoes `done`. *has_changed is set, and never reset. */
enum fl_code fl_word_hear(struct fl_word *word, const struct fl_record *line, bool *has_changed,
			  struct fl_error *err) FL_MUST_USE;
/* Append its fields, if it has any. */
void fl_word_put(struct fl_buffer *line, const struct fl_word *word);
void fl_word_free(struct fl_word *word); /* Leaves it zeroed. */
