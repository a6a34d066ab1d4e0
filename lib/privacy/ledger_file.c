#include "privacy/ledger_file.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "privacy/accountant.h"
#include "privacy/ledger_key.h"
#include "record/field.h"

static enum fl_code field_digest(const struct fl_record *line, const char *key,
				 struct fl_digest *digest, struct fl_error *err)
{
	if (!fl_parse_digest(fl_record_get(line, key), digest))
		return fl_fail(err, FL_EDATA, "%s is not 64 hexadecimal digits", key);
	return FL_OK;
}

static enum fl_code parse_head(struct fl_ledger_file *file, const struct fl_record *line,
			       struct fl_error *err)
{
	FL_TRY(fl_field_checksum(line, "id", FL_REQUIRED, &file->id, err));
	FL_TRY(fl_field_real(line, "epsilon", FL_REQUIRED, &file->epsilon, err));
	FL_TRY(fl_field_real(line, "delta", FL_REQUIRED, &file->delta, err));
	FL_TRY(field_digest(line, "key_check", &file->key_check, err));
	if (!file->id)
		return fl_fail(err, FL_EDATA, "the id is 0");
	return fl_check_budget(file->epsilon, file->delta, FL_EDATA, err);
}

static void remember(struct fl_ledger_file *file, const struct fl_stored_charge *charge)
{
	file->charges = fl_grow(file->charges, &file->capacity, file->count + 1, sizeof(*charge));
	file->charges[file->count++] = *charge;
}

static void put_charge(struct fl_buffer *line, double time, const char *run,
		       const struct fl_stored_charge *charge)
{
	char digits[FL_DIGEST_TEXT_SIZE];

	fl_put_real(line, "time", time);
	fl_put(line, "run", run ? run : "");
	fl_put_checksum(line, "token", charge->token);
	fl_put_u64(line, "round", charge->round);
	fl_put_real(line, "sample_rate", charge->sample_rate);
	fl_put_real(line, "noise", charge->noise);
	fl_put(line, "tag", fl_print_digest(digits, &charge->tag));
	fl_put_real(line, "epsilon", charge->epsilon);
	fl_put_end(line);
}

static enum fl_code parse_charge(struct fl_ledger_file *file, const struct fl_record *line,
				 struct fl_error *err)
{
	struct fl_stored_charge charge = { 0 };
	double time = 0;

	FL_TRY(fl_field_real(line, "time", FL_REQUIRED, &time, err));
	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &charge.token, err));
	FL_TRY(fl_field_count(line, "round", FL_REQUIRED, UINT32_MAX, &charge.round, err));
	FL_TRY(fl_field_real(line, "sample_rate", FL_REQUIRED, &charge.sample_rate, err));
	FL_TRY(fl_field_real(line, "noise", FL_REQUIRED, &charge.noise, err));
	FL_TRY(field_digest(line, "tag", &charge.tag, err));
	FL_TRY(fl_field_real(line, "epsilon", FL_REQUIRED, &charge.epsilon, err));
	FL_TRY(fl_check_rate_and_noise(charge.sample_rate, charge.noise, FL_EDATA, err));
	remember(file, &charge);
	if (file->listing)
		put_charge(file->listing, time, fl_record_get(line, "run"), &charge);
	return FL_OK;
}

static enum fl_code parse_line(struct fl_ledger_file *file, char *text, struct fl_error *err)
{
	const char *kind = file->id ? "charge" : "budget";
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, text, FL_KEYS_MAX, err));
	if (!fl_text_is(fl_record_get(&line, "@"), kind))
		return fl_fail(err, FL_EDATA, "a line with @=%s belongs here", kind);
	return file->id ? parse_charge(file, &line, err) : parse_head(file, &line, err);
}

static enum fl_code visit_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	char *text = fl_strndup(line->text, line->size - 1);
	const enum fl_code code = parse_line(context, text, err);

	free(text);
	return code;
}

enum fl_code fl_ledger_file_check_mark(const struct fl_ledger_file *file, struct fl_mark seen,
				       struct fl_error *err)
{
	if (seen.offset && !fl_log_has_mark(&file->log, seen))
		return fl_fail(err, FL_EDATA,
			       "%s: it lacks lines that it once had, as an older copy would; "
			       "restore the newest ledger",
			       file->path);
	return FL_OK;
}

enum fl_code fl_ledger_file_catch_up(struct fl_ledger_file *file, enum fl_log_access access,
				     struct fl_error *err)
{
	struct fl_log *log = &file->log;
	const size_t count = file->count;
	struct fl_mark end;

	FL_TRY(fl_log_open(log, access, err));
	FL_TRY(fl_ledger_file_check_mark(file, log->end, err));
	FL_TRY(fl_log_find_end(log, log->end, &end, err));
	if (fl_log_scan(log, log->end, end.offset, visit_line, file, err) != FL_OK) {
		file->count = count;
		return fl_failure(err);
	}
	log->end = end;
	if (end.offset && !file->id)
		return fl_fail(err, FL_EDATA, "%s: it has no line with @=budget", file->path);
	return FL_OK;
}

/* Append the line durably, and free it. */
static enum fl_code store(struct fl_ledger_file *file, struct fl_buffer *line, struct fl_error *err)
{
	enum fl_code code = fl_log_trim(&file->log, err);

	if (code == FL_OK)
		code = fl_log_append(&file->log, line->data, line->size, err);
	fl_buffer_free(line);
	return code == FL_OK ? fl_log_commit(&file->log, true, err) : code;
}

enum fl_code fl_ledger_file_create(struct fl_ledger_file *file, double epsilon, double delta,
				   struct fl_error *err)
{
	struct fl_buffer line = { 0 };
	char digits[FL_DIGEST_TEXT_SIZE];

	while (!file->id)
		if (getrandom(&file->id, sizeof(file->id), 0) != sizeof(file->id))
			return fl_fail_errno(err, "getrandom");
	FL_TRY(fl_ledger_key_create(file->path, &file->key_check, err));
	file->epsilon = epsilon;
	file->delta = delta;
	fl_put(&line, "@", "budget");
	fl_put_checksum(&line, "id", file->id);
	fl_put_real(&line, "epsilon", epsilon);
	fl_put_real(&line, "delta", delta);
	fl_put(&line, "key_check", fl_print_digest(digits, &file->key_check));
	fl_put_end(&line);
	return store(file, &line, err);
}

enum fl_code fl_ledger_file_add(struct fl_ledger_file *file, const char *run,
				const struct fl_stored_charge *charge, struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	fl_put(&line, "@", "charge");
	put_charge(&line, fl_wall_clock(), run, charge);
	FL_TRY(store(file, &line, err));
	remember(file, charge);
	return FL_OK;
}

void fl_ledger_file_init(struct fl_ledger_file *file, const char *path)
{
	*file = (struct fl_ledger_file){ fl_strdup(path) };
	file->log = (struct fl_log){ .path = file->path, .fd = -1, .kind = "ledger" };
}

void fl_ledger_file_close(struct fl_ledger_file *file)
{
	fl_log_close(&file->log);
	free(file->charges);
	free(file->path);
}

static void put_summary(struct fl_buffer *line, const struct fl_ledger_file *file)
{
	fl_put_real(line, "epsilon", fl_ledger_file_spent(file));
	if (file->count) {
		fl_put_real(line, "noise", file->charges[file->count - 1].noise);
		fl_put_real(line, "sample_rate", file->charges[file->count - 1].sample_rate);
	}
	fl_put_real(line, "delta", file->delta);
	fl_put_real(line, "budget", file->epsilon);
	fl_put_u64(line, "charges", file->count);
	fl_put_checksum(line, "ledger", file->id);
	fl_put_end(line);
}

enum fl_code fl_ledger_describe(const char *path, bool lists_charges, struct fl_buffer *lines,
				struct fl_error *err)
{
	struct fl_ledger_file file;

	fl_ledger_file_init(&file, path);
	file.listing = lists_charges ? lines : NULL;

	enum fl_code code = fl_ledger_file_catch_up(&file, FL_LOG_READ, err);

	if (code == FL_OK && !file.id)
		code = fl_fail(err, FL_ENOINPUT, "%s: the ledger is empty", path);
	if (code == FL_OK && !lists_charges)
		put_summary(lines, &file);
	fl_ledger_file_close(&file);
	return code;
}
