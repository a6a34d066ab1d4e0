/* A label is a model's name in any store: fl_model_checksum's 16 digits and its extension, as in
 * "3f9c0a1b2c3d4e5f.safetensors". A folder's extension is "/". If it has side files, a dash and
 * their checksum come before that.
 *
 * The first release knows only the short form, without that second checksum. So lines and the
 * server's items have the short form, and a line gives the rest in a field of its own. */
#pragma once
#include "model/survey.h"
#include "record/record.h"

#define FL_LABEL_SIZE 40

/* Empty means none. */
struct fl_label {
	char text[FL_LABEL_SIZE];
};

/* False unless `text` is a label of either form. One that passes is safe to use in a path. */
bool fl_label_parse(struct fl_label *label, const char *text);
/* `side` is 0 if the model has no side files, or if they are not known. */
struct fl_label fl_label_of(uint64_t checksum, uint64_t side, const char *extension);
/* Compute the label of the model at `path`. A file that is no model is refused. */
enum fl_code fl_label_model(struct fl_label *label, const char *path,
			    struct fl_error *err) FL_MUST_USE;
/* Survey an open model, and give the label its checksums. The label's extension stays. */
enum fl_code fl_label_survey(struct fl_label *label, struct fl_model *model,
			     struct fl_survey **survey, struct fl_error *err) FL_MUST_USE;
uint64_t fl_label_checksum(const struct fl_label *label);
uint64_t fl_label_side(const struct fl_label *label);
const char *fl_label_extension(const struct fl_label *label);
struct fl_label fl_label_short(const struct fl_label *label);
bool fl_label_is_pack(const struct fl_label *label); /* True for a quantised update. */
/* Whether `text` is the label's short form. */
bool fl_label_is(const struct fl_label *label, const char *text);

/* Append KEY= and, if need be, KEY_side=; or nothing for an empty label. And read them back. */
void fl_put_label(struct fl_buffer *line, const char *key, const struct fl_label *label);
bool fl_label_get(struct fl_label *label, const struct fl_record *record, const char *key);

/* A set of labels. Zeroed, it is empty. The caller frees `items`. */
struct fl_labels {
	struct fl_label *items;
	size_t count;
};

bool fl_labels_has(const struct fl_labels *labels, const struct fl_label *label);
/* An empty label is not added. */
void fl_labels_add(struct fl_labels *labels, const struct fl_label *label);
