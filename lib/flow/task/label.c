#include "flow/task/label.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "reduce/pack/pack.h"

#define DIGITS (FL_CHECKSUM_SIZE - 1)
#define SIDE_KEY_SIZE 32

static bool starts_with_checksum(const char *text)
{
	return strspn(text, "0123456789abcdef") == DIGITS;
}

bool fl_label_parse(struct fl_label *label, const char *text)
{
	if (!text || strlen(text) >= FL_LABEL_SIZE || !starts_with_checksum(text))
		return false;

	const char *rest = text + DIGITS;
	const bool has_side = *rest == '-' && starts_with_checksum(rest + 1);
	const size_t letters = *rest == '.' ? strspn(rest + 1, "abcdefghijklmnopqrstuvwxyz") : 0;

	if (!fl_text_is(has_side ? rest + 1 + DIGITS : rest, "/") &&
	    (!letters || rest[1 + letters]))
		return false;
	snprintf(label->text, sizeof(label->text), "%s", text);
	return true;
}

struct fl_label fl_label_of(uint64_t checksum, uint64_t side, const char *extension)
{
	struct fl_label label;

	if (side && *extension == '/')
		snprintf(label.text, sizeof(label.text), "%016" PRIx64 "-%016" PRIx64 "/", checksum,
			 side);
	else
		snprintf(label.text, sizeof(label.text), "%016" PRIx64 "%s", checksum, extension);
	return label;
}

enum fl_code fl_label_model(struct fl_label *label, const char *path, struct fl_error *err)
{
	/* A raw file's checksum does not depend on its type, so it is read as bytes. */
	const struct fl_model_options options = { .has_dtype = fl_text_ends(path, ".raw"),
						  .dtype = FL_U8,
						  .layout_only = true };
	struct fl_model *model;
	struct stat status;
	uint64_t checksum, side;

	if (stat(path, &status) != 0)
		return fl_fail_input(err, "%s", path);
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return fl_fail(err, FL_EUSAGE, "%s: a run's model must be a file or a folder",
			       path);
	FL_TRY(fl_model_open(&model, path, &options, err));

	enum fl_code code = fl_model_checksum(model, &checksum, err);

	if (code == FL_OK)
		code = fl_model_side_checksum(model, &side, err);
	if (code == FL_OK)
		*label = fl_label_of(checksum, side, fl_model_extension(model));
	fl_model_close(model);
	return code;
}

enum fl_code fl_label_survey(struct fl_label *label, struct fl_model *model,
			     struct fl_survey **survey, struct fl_error *err)
{
	uint64_t checksum, side = 0;

	if (!fl_label_is_pack(label))
		FL_TRY(fl_model_side_checksum(model, &side, err));
	FL_TRY(fl_model_survey(model, survey, &checksum, err));
	*label = fl_label_of(checksum, side, fl_label_extension(label));
	return FL_OK;
}

uint64_t fl_label_checksum(const struct fl_label *label)
{
	return strtoull(label->text, NULL, 16);
}

uint64_t fl_label_side(const struct fl_label *label)
{
	const char *dash = strchr(label->text, '-');

	return dash ? strtoull(dash + 1, NULL, 16) : 0;
}

const char *fl_label_extension(const struct fl_label *label)
{
	return label->text + strcspn(label->text, "./");
}

struct fl_label fl_label_short(const struct fl_label *label)
{
	return fl_label_side(label) ? fl_label_of(fl_label_checksum(label), 0, "/") : *label;
}

bool fl_label_is_pack(const struct fl_label *label)
{
	return fl_text_is(fl_label_extension(label), FL_PACK_EXTENSION);
}

bool fl_label_is(const struct fl_label *label, const char *text)
{
	const struct fl_label brief = fl_label_short(label);

	return *brief.text && fl_text_is(brief.text, text);
}

void fl_put_label(struct fl_buffer *line, const char *key, const struct fl_label *label)
{
	const struct fl_label brief = fl_label_short(label);

	if (*brief.text)
		fl_put(line, key, brief.text);
	if (fl_label_side(label))
		fl_buffer_printf(line, " %s_side=%016" PRIx64, key, fl_label_side(label));
}

bool fl_label_get(struct fl_label *label, const struct fl_record *record, const char *key)
{
	char side_key[SIDE_KEY_SIZE];
	uint64_t side;

	snprintf(side_key, sizeof(side_key), "%s_side", key);

	const char *digits = fl_record_get(record, side_key);

	if (!fl_label_parse(label, fl_record_get(record, key)))
		return false;
	if (digits && fl_parse_checksum(digits, &side) && *fl_label_extension(label) == '/')
		*label = fl_label_of(fl_label_checksum(label), side, "/");
	return true;
}

bool fl_labels_has(const struct fl_labels *labels, const struct fl_label *label)
{
	for (size_t i = 0; i < labels->count; i++)
		if (fl_text_is(labels->items[i].text, label->text))
			return true;
	return false;
}

void fl_labels_add(struct fl_labels *labels, const struct fl_label *label)
{
	if (!*label->text || fl_labels_has(labels, label))
		return;
	labels->items = fl_resize(labels->items, labels->count + 1, sizeof(*label));
	labels->items[labels->count++] = *label;
}
