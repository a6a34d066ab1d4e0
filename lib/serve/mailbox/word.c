#include "serve/mailbox/word.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/mail_item.h"
#include "record/field.h"

#define TEXT_MAX 1024

/* Keep a printable copy of `said`, unless it is empty. Returns whether *kept changed. */
static bool replace(char **kept, const char *said)
{
	if (!said || !*said)
		return false;

	char *text = fl_strndup(said, strnlen(said, TEXT_MAX));

	fl_text_make_printable(text);

	const bool differs = !fl_text_is(*kept, text);

	free(*kept);
	*kept = text;
	return differs;
}

enum fl_code fl_word_hear(struct fl_word *word, const struct fl_record *line, bool *has_changed,
			  struct fl_error *err)
{
	uint64_t token = 0, round = 0;
	const char *run;

	FL_TRY(fl_mail_name(line, "run", &run, err));
	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &token, err));
	FL_TRY(fl_field_count(line, "round", FL_OPTIONAL, UINT32_MAX, &round, err));
	if (!run)
		return fl_fail(err, FL_EDATA, "run= is missing");
	if (!fl_text_is(word->run, run) || word->token != token)
		fl_word_free(word);

	const bool is_done = fl_field_yes(line, "done") || (word->is_done && round <= word->round);
	bool differs = round > word->round || is_done != word->is_done;

	differs |= replace(&word->run, run);
	differs |= replace(&word->action, fl_record_get(line, "action"));
	differs |= replace(&word->error, fl_record_get(line, "error"));
	word->token = token;
	word->round = FL_MAX(word->round, round);
	word->is_done = is_done;
	if (differs)
		word->changed = fl_wall_clock();
	*has_changed |= differs;
	return FL_OK;
}

void fl_word_put(struct fl_buffer *line, const struct fl_word *word)
{
	if (!word->run)
		return;
	fl_put(line, "run", word->run);
	if (word->round)
		fl_put_u64(line, "round", word->round);
	if (word->action)
		fl_put(line, "action", word->action);
	if (word->error)
		fl_put(line, "error", word->error);
	fl_put(line, "done", word->is_done ? "yes" : "no");
	fl_put_real(line, "changed", word->changed);
}

void fl_word_free(struct fl_word *word)
{
	free(word->run);
	free(word->action);
	free(word->error);
	memset(word, 0, sizeof(*word));
}
