#include "record/id_list.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "record/form.h"

/* These are extended patterns of fnmatch, which are slow on long text. */
#define HEADING "@(client|site|participant|?(client|site|*[ _])@(id|name))?(s)"
#define HEADING_OR_ID "@(hospital|clinic|center|centre|device|user|node|host|worker)?(s|id|name)"
#define HEADING_MAX 40

static void warn(const struct fl_id_list *list, uint64_t line, const char *text, const char *doubt)
{
	fl_warn(list->input->observer,
		"%s:%" PRIu64 ": \"%s\" %s; if it is an id, give --input-format ids",
		list->source->name, line, text, doubt);
}

/* Whether a line is surely a remark. "#word" might be an id. */
static bool is_no_id(struct fl_line line)
{
	return fl_line_is_remark(line) &&
	       (line.text[0] != '#' || strchr("#-=", line.text[1]) || strpbrk(line.text, " \t"));
}

/* Take the next line that holds an id. *id is NULL at the end. */
static enum fl_code take_id(struct fl_id_list *list, const char **id, struct fl_error *err)
{
	const bool is_guess = list->input->format == FL_INPUT_AUTO;
	struct fl_line line;

	do {
		FL_TRY(fl_source_take(list->source, &line, err));
		if (line.text && is_guess) {
			line = fl_line_trim(line);
			line.text[line.size] = '\0';
		}
	} while (line.text && (is_guess ? is_no_id(line) : line.size == 0));
	*id = line.text;
	return *id && is_guess ? fl_form_check_id(*id, list->input->keys, err) : FL_OK;
}

static bool is_like(const char *line, const char *pattern)
{
	return strlen(line) <= HEADING_MAX &&
	       fnmatch(pattern, line, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* Skip a first line that is a heading, such as "clients". One that could also be a client's id,
 * such as "hospital", is kept with a warning. */
static enum fl_code skip_heading(struct fl_id_list *list, const char **id, struct fl_error *err)
{
	if (is_like(*id, HEADING)) {
		warn(list, list->source->place, *id, "is skipped as a heading; write id instead");
		return take_id(list, id, err);
	}
	if (is_like(*id, HEADING_OR_ID) && !list->input->refuses_unknown_ids)
		warn(list, list->source->place, *id, "is read as an id; for a heading, write id");
	return FL_OK;
}

/* The last word of the id that is a number, if the id has several words. */
static struct fl_line find_number(const char *id)
{
	static const char gaps[] = " |";
	struct fl_line number = { 0 };

	for (const char *word = id; *word; word += strspn(word, gaps)) {
		const size_t size = strcspn(word, gaps);

		if ((word > id || word[size]) && strspn(word, "0123456789.eE+-") == size &&
		    strcspn(word, "0123456789") < size)
			number = (struct fl_line){ (char *)word, size };
		word += size;
	}
	return number;
}

/* "a 120" above "b 80" is a table without separators, but "Site 1" above "Site 2" is two names.
 * What tells them apart is the stem, which is the id less its number: only names share one. */
static void note_id(struct fl_id_list *list, const char *id)
{
	const struct fl_line number = find_number(id);

	list->count++;
	if (!number.text)
		return;

	const uint64_t stem = fl_checksum(id, (size_t)(number.text - id),
					  fl_hash_text(number.text + number.size));

	if (list->numbered++ == 0) {
		snprintf(list->example, sizeof(list->example), "%s", id);
		list->example_line = list->source->place;
	}
	list->shares_stem |= stem == list->stem;
	list->stem = stem;
}

static void warn_of_columns(const struct fl_id_list *list)
{
	if (list->numbered && 2 * list->numbered >= list->count && !list->shares_stem &&
	    !list->input->refuses_unknown_ids)
		warn(list, list->example_line, list->example,
		     "is read as one id; for columns, use commas and a header");
}

enum fl_code fl_id_list_next(struct fl_id_list *list, struct fl_record *record, bool *found,
			     struct fl_error *err)
{
	const bool is_guess = list->input->format == FL_INPUT_AUTO;
	const char *id;

	FL_TRY(take_id(list, &id, err));
	if (id && is_guess && list->count == 0)
		FL_TRY(skip_heading(list, &id, err));
	*found = id != NULL;
	if (!id)
		warn_of_columns(list);
	else if (is_guess)
		note_id(list, id);
	record->count = 1;
	record->fields[0] = (struct fl_field){ "id", id };
	return FL_OK;
}
