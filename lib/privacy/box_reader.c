#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/name_summary.h"
#include "base/text.h"
#include "keys/pem.h"
#include "privacy/box.h"
#include "record/field.h"

#define HEADER_MAX 4096
#define PLAN_MAX ((uint64_t)256 << 20)
#define SIGNATURE_FIELD " signature="

struct box {
	struct fl_file file;
	struct fl_buffer line; /* The header, which the strings below point into. */
	const char *id, *model_format, *signature;
	struct fl_digest context, payload, signed_part;
	uint64_t plan_start, plan_size;
	EVP_MD_CTX *hash; /* Of the words that were read. */
};

struct reader {
	const struct fl_reduction *reduction;
	struct box *boxes;
	size_t count;
	struct fl_mask_plan plan; /* That of the first box. */
	const struct box *by_site[FL_SECURE_SITES_MAX];
	struct fl_words words;
};

/* tee() copies the start of a pipe, and leaves it there. */
static void peek(int fd, char *start, size_t size)
{
	int copy[2] = { -1, -1 };

	if (pread(fd, start, size, 0) < 0 && pipe2(copy, O_CLOEXEC) == 0 &&
	    tee(fd, copy[1], size, 0) > 0)
		(void)!read(copy[0], start, size);
	fl_close(&copy[0]);
	fl_close(&copy[1]);
}

/* A named pipe is not opened, since its writer would take us for its reader. */
bool fl_is_box(const char *path)
{
	char start[sizeof(FL_BOX_MAGIC)] = "";
	struct fl_error unused;
	struct stat status;
	int fd = -1;

	if ((fl_text_is(path, "-") || fl_text_starts(path, "/dev/fd/") ||
	     (stat(path, &status) == 0 && S_ISREG(status.st_mode))) &&
	    fl_open_input(path, &fd, &unused) == FL_OK)
		peek(fd, start, strlen(FL_BOX_MAGIC));
	fl_close(&fd);
	return fl_text_is(start, FL_BOX_MAGIC);
}

static enum fl_code parse_header(struct box *box, struct fl_error *err)
{
	const char *text = box->line.data, *end = strchr(text, '\n');
	const char *signature = end ? memrchr(text, ' ', (size_t)(end - text)) : NULL;
	struct fl_record header;

	if (!fl_text_starts(text, FL_BOX_MAGIC))
		return fl_fail(err, FL_EDATA, "not a box; boxes are summed with no other input");
	if (!signature || !fl_text_starts(signature, SIGNATURE_FIELD))
		return fl_fail(err, FL_EDATA, "the box is cut short");
	box->signed_part = fl_sha256(text, (size_t)(signature - text));
	box->plan_start = (uint64_t)(end + 1 - text);
	FL_TRY(fl_parse_format(&header, &box->line, &fl_box_format, err));
	FL_TRY(fl_field_count(&header, "plan_bytes", FL_REQUIRED, PLAN_MAX, &box->plan_size, err));
	box->id = fl_record_get(&header, "id");
	box->model_format = fl_record_get(&header, "model_format");
	box->signature = fl_record_get(&header, "signature");
	if (!fl_parse_digest(fl_record_get(&header, "context"), &box->context) ||
	    !fl_parse_digest(fl_record_get(&header, "sha256"), &box->payload))
		return fl_fail(err, FL_EDATA, "the box's header is damaged");
	if (box->plan_start + box->plan_size > box->file.size)
		return fl_fail(err, FL_EDATA, "the box is cut short");
	return FL_OK;
}

static enum fl_code open_box(struct box *box, const char *path, struct fl_error *err)
{
	if (fl_is_folder(path))
		return fl_fail(err, FL_EDATA, "%s: a folder is not a box", path);
	FL_TRY(fl_file_open(&box->file, path, err));
	FL_TRY(fl_file_release_fd(&box->file, err));
	FL_TRY(fl_file_read_into(&box->file, 0, FL_MIN(box->file.size, HEADER_MAX), &box->line,
				 err));
	return parse_header(box, err) == FL_OK ? FL_OK : fl_fail_at(err, "%s", box->file.name);
}

/* Read a box's plan. Free the plan, on failure too. */
static enum fl_code read_plan(const struct box *box, struct fl_mask_plan *plan,
			      struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code =
		fl_file_read_into(&box->file, box->plan_start, box->plan_size, &text, err);
	const struct fl_digest digest = fl_sha256(text.data, text.size);

	if (code == FL_OK && memcmp(&digest, &box->context, sizeof(digest)) != 0)
		code = fl_fail(err, FL_EDATA, "%s: the box's plan is damaged", box->file.name);
	if (code == FL_OK && fl_mask_plan_parse(plan, text.data, err) != FL_OK)
		code = fl_fail_at(err, "%s", box->file.name);
	fl_buffer_free(&text);
	return code;
}

static const char *first_difference(const struct fl_mask_plan *a, const struct fl_mask_plan *b)
{
	for (size_t i = 0; i < a->head.count; i++)
		if (!fl_text_is(a->head.fields[i].value,
				fl_record_get(&b->head, a->head.fields[i].key)))
			return a->head.fields[i].key;
	for (size_t i = 0; i < FL_MAX(a->count, b->count); i++)
		if (!fl_text_is(a->sites[i].card, b->sites[i].card))
			return "list of peers";
	return "list of tensors";
}

static enum fl_code refuse_other_plan(const struct reader *reader, const struct box *box,
				      struct fl_error *err)
{
	struct fl_mask_plan other = { 0 };

	if (read_plan(box, &other, err) == FL_OK)
		fl_error_set(err, FL_EDATA, "%s: it was masked with another %s than %s",
			     box->file.name, first_difference(&reader->plan, &other),
			     reader->boxes[0].file.name);
	fl_mask_plan_free(&other);
	return fl_failure(err);
}

static enum fl_code admit(struct reader *reader, const struct box *box, struct fl_error *err)
{
	const size_t site = fl_mask_plan_find(&reader->plan, box->id);
	unsigned char signature[2 * FL_SIGNATURE_MAX];

	if (memcmp(&box->context, &reader->plan.context, sizeof(box->context)) != 0)
		return refuse_other_plan(reader, box, err);
	if (site == reader->plan.count ||
	    !fl_mask_plan_has_signed(&reader->plan, site, &box->signed_part, signature,
				     fl_from_base64(box->signature, signature, sizeof(signature))))
		return fl_fail(err, FL_EDATA, "%s: altered: the site that it names did not sign it",
			       box->file.name);
	if (reader->by_site[site])
		return fl_fail(err, FL_EDATA, "%s: the box of %s is %s already", box->file.name,
			       box->id, reader->by_site[site]->file.name);
	reader->by_site[site] = box;
	return FL_OK;
}

static enum fl_code check_complete(const struct reader *reader, struct fl_error *err)
{
	struct fl_buffer names = { 0 };
	struct fl_name_summary missing = { &names };

	for (size_t site = 0; site < reader->plan.count; site++)
		if (!reader->by_site[site])
			fl_name_summary_add(&missing, reader->plan.sites[site].id);
	fl_name_summary_end(&missing);
	if (missing.count)
		fl_error_set(
			err, FL_ELATER,
			"no box from %s; to go on without, all train anew for a new round, and a late box must be destroyed: it would complete this sum and expose it",
			names.data);
	fl_buffer_free(&names);
	return missing.count ? FL_ELATER : FL_OK;
}

/* Boxes masked without a base hold whole models, or under --deltas changes to --base. */
static enum fl_code check_base(const struct reader *reader, struct fl_error *err)
{
	const struct fl_reduction *reduction = reader->reduction;
	const char *name = reader->boxes[0].file.name;
	struct fl_digest wanted, got;

	if (!fl_parse_digest(fl_record_get(&reader->plan.head, "base"), &wanted))
		return !reduction->base || reduction->recipe->deltas ?
			       FL_OK :
			       fl_fail(err, FL_EUSAGE,
				       "%s: it was masked without a base, so --base needs --deltas",
				       name);
	if (!reduction->base || reduction->recipe->deltas)
		return fl_fail(
			err, FL_EUSAGE,
			"%s: it was masked against a base; give that as --base, without --deltas",
			name);
	FL_TRY(fl_sha256_path(reduction->base, &got, err));
	if (memcmp(&got, &wanted, sizeof(got)) != 0)
		return fl_fail(err, FL_EDATA, "%s: it is not the base that %s was masked against",
			       reduction->base, name);
	return FL_OK;
}

static enum fl_code check_payload(struct box *box, struct fl_error *err)
{
	const struct fl_digest digest = fl_sha256_end(box->hash);

	box->hash = NULL;
	if (memcmp(&digest, &box->payload, sizeof(digest)) != 0)
		return fl_fail(err, FL_EDATA, "%s: altered: its words do not have their SHA-256",
			       box->file.name);
	return FL_OK;
}

static enum fl_code sum_boxes(struct reader *reader, struct fl_error *err)
{
	struct fl_masked_words terms[FL_SECURE_SITES_MAX];

	for (size_t i = 0; i < reader->count; i++) {
		struct box *box = &reader->boxes[i];

		if (box->file.size - box->plan_start - box->plan_size !=
		    fl_words_size(&reader->words))
			return fl_fail(err, FL_EDATA, "%s: the box is cut short, or too long",
				       box->file.name);
		box->hash = fl_sha256_begin();
		terms[i] = (struct fl_masked_words){ &box->file, fl_sha256_add, box->hash };
	}

	const enum fl_code code = fl_words_sum(&reader->words, terms, reader->count, NULL, err);

	for (size_t i = 0; i < reader->count && code != FL_EIO; i++)
		FL_TRY(check_payload(&reader->boxes[i], err));
	return code;
}

static enum fl_code write_result(struct reader *reader, struct fl_reduce_result *result,
				 struct fl_error *err)
{
	const struct fl_reduction *reduction = reader->reduction;
	const struct fl_model_output_options bare = { .usual_format =
							      reader->by_site[0]->model_format,
						      .flags = reduction->output_flags,
						      .observer = reduction->observer };
	struct fl_decoding decoding;

	FL_TRY(fl_words_decoding(&reader->words, reduction->recipe, &decoding, err));
	result->weight = (double)reader->words.tail.weight;
	if (reduction->base)
		return fl_words_decode(&reader->words, decoding, reduction, &result->checksum, err);
	return fl_words_decode_bare(&reader->words, decoding.divisor, reduction->output, &bare,
				    &result->checksum, err);
}

static enum fl_code reduce(struct reader *reader, struct fl_reduce_result *result,
			   struct fl_error *err)
{
	const struct fl_reduction *reduction = reader->reduction;

	for (size_t i = 0; i < reader->count; i++) {
		FL_TRY(open_box(&reader->boxes[i], reduction->inputs->items[i].path, err));
		if (i == 0)
			FL_TRY(read_plan(reader->boxes, &reader->plan, err));
		FL_TRY(admit(reader, &reader->boxes[i], err));
	}
	FL_TRY(check_complete(reader, err));
	FL_TRY(check_base(reader, err));
	FL_TRY(fl_words_open(&reader->words, &reader->plan.layout, err));
	if (reduction->base)
		FL_TRY(fl_layout_compare(&reader->plan.layout, reader->boxes[0].file.name,
					 &reader->words.layout, reduction->base, err));
	FL_TRY(sum_boxes(reader, err));
	return write_result(reader, result, err);
}

static enum fl_code check_recipe(const struct fl_recipe *recipe, struct fl_error *err)
{
	static const char *const allowed[] = { "op",	"deltas", "optimizer", "rate",	"beta1",
					       "beta2", "tau",	  "plain",     "dtype", NULL };
	const char *other = fl_recipe_other_than(recipe, allowed);

	if (other)
		return fl_fail(err, FL_EUSAGE, "--%s does not go with boxes", other);
	if (!fl_words_serve(recipe->method.rule))
		return fl_fail(err, FL_EUSAGE, "--op %s: boxes give only their mean or sum",
			       recipe->method.rule->name);
	return FL_OK;
}

enum fl_code fl_reduce_boxes(const struct fl_reduction *reduction, struct fl_reduce_result *result,
			     struct fl_error *err)
{
	const size_t count = reduction->inputs->count;

	*result = (struct fl_reduce_result){ 0 };
	FL_TRY(check_recipe(reduction->recipe, err));

	struct reader reader = { reduction, fl_alloc(count, sizeof(struct box)), count,
				 .words = { reduction->recipe, false, reduction->base, -1 } };
	const enum fl_code code = reduce(&reader, result, err);

	for (struct box *box = reader.boxes; box < reader.boxes + count; box++) {
		fl_file_close(&box->file);
		fl_buffer_free(&box->line);
		EVP_MD_CTX_free(box->hash);
	}
	free(reader.boxes);
	fl_mask_plan_free(&reader.plan);
	fl_words_close(&reader.words);
	return code;
}
