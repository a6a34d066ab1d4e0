#include "deliver.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/cli.h"
#include "collective/deliver.h"

/* All clients are read before the first copy, so that a bad row leaves nothing half done. */
struct cohort {
	struct fl_buffer lines;
	uint64_t count;
	struct fl_writer *writer;
};

static bool reads_stdin(const struct fl_input *input)
{
	for (size_t i = 0; i < input->operand_count; i++)
		if (fl_text_is(input->operands[i], "-"))
			return true;
	return input->operand_count == 0;
}

static enum fl_code check_options(const struct fl_cli_delivery *options, struct fl_error *err)
{
	if (!strstr(options->pattern, "{id}"))
		return fl_fail(err, FL_EUSAGE,
			       "--into: \"%s\" has no {id}, so all would share one copy",
			       options->pattern);
	if (!fl_text_is(options->path, "-"))
		return FL_OK;
	if (reads_stdin(&options->clients))
		return fl_fail(err, FL_EUSAGE,
			       "standard input cannot be both the file and the clients");
	if (fl_text_ends(options->pattern, "/"))
		return fl_fail(err, FL_EUSAGE,
			       "--into: standard input has no name, so end the path with one");
	return FL_OK;
}

static enum fl_code add_client(void *context, struct fl_record *record, struct fl_error *err)
{
	struct cohort *cohort = context;
	const char *id = fl_record_get(record, "id");

	if (!id)
		return fl_fail(err, FL_EDATA, "the record has no id");
	FL_TRY(fl_id_check(id, err));
	for (size_t i = 0; i < record->count; i++)
		fl_writer_declare(cohort->writer, record->fields[i].key);
	fl_put_record(&cohort->lines, record);
	fl_put_end(&cohort->lines);
	cohort->count++;
	return FL_OK;
}

static enum fl_code read_cohort(struct fl_input input, struct cohort *cohort, struct fl_error *err)
{
	static const struct fl_key keys[] = { { "id", FL_ID_ALIASES }, { 0 } };

	input.keys = keys;
	FL_TRY(fl_read_records(&input, add_client, cohort, err));
	if (cohort->count == 0) /* As when the fl-select before it has failed. */
		return fl_fail(err, FL_ELATER, "%s: no clients to deliver to",
			       fl_input_name(input.operand_count ? input.operands[0] : "-"));
	fl_writer_declare(cohort->writer, "base");
	fl_writer_declare(cohort->writer, "base_xxh3");
	return fl_writer_check_fields(cohort->writer, err);
}

/* The record goes out at once, so that its trainer can start while the others' copies are made. */
static enum fl_code serve_client(struct fl_delivery *delivery, const char *pattern, char *line,
				 struct fl_writer *writer, struct fl_error *err)
{
	struct fl_record record;
	char checksum[FL_CHECKSUM_SIZE];

	FL_TRY(fl_record_parse(&record, line, FL_KEYS_MAX, err));

	char *target = fl_delivery_target(delivery, pattern, fl_record_get(&record, "id"));
	const enum fl_code code = fl_deliver(delivery, target, err);

	if (code == FL_OK) {
		fl_record_set(&record, "base", target);
		fl_record_set(&record, "base_xxh3",
			      fl_print_checksum(checksum, fl_delivery_checksum(delivery)));
		fl_writer_put(writer, &record);
		fflush(stdout);
	}
	free(target);
	return code;
}

enum fl_code fl_cli_deliver(const struct fl_cli_delivery *options, struct fl_error *err)
{
	FL_TRY(check_options(options, err));

	struct cohort cohort = { .writer = fl_writer_new(stdout, &options->listing) };
	struct fl_delivery *delivery = NULL;
	enum fl_code code = read_cohort(options->clients, &cohort, err);
	char *lines = cohort.lines.data;

	if (code == FL_OK)
		code = fl_delivery_open(&delivery, options->path,
					options->no_sync ? FL_OUTPUT_NO_SYNC : 0, err);
	for (uint64_t done = 0; code == FL_OK && done < cohort.count; done++) {
		fl_progress(&fl_cli_observer, "delivering", done, cohort.count);
		code = serve_client(delivery, options->pattern, strsep(&lines, "\n"), cohort.writer,
				    err);
	}
	fl_writer_end(cohort.writer, code);
	fl_delivery_close(delivery);
	fl_buffer_free(&cohort.lines);
	return code;
}
