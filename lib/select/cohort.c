#include "select/cohort.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "select/register.h"
#include "select/timing.h"

struct row {
	const struct fl_member *member;
	uint32_t client, host;
	double share, duration;
};

static int compare_members(const void *a, const void *b)
{
	const struct row *x = a, *y = b;

	return (x->member > y->member) - (x->member < y->member);
}

static int compare_longest_first(const void *a, const void *b)
{
	const struct row *x = a, *y = b;

	if (x->duration != y->duration)
		return x->duration < y->duration ? 1 : -1;
	return compare_members(a, b);
}

/* Longest first, each client goes to the least loaded host. That is within 4/3 of the optimum. */
static void assign_hosts(struct row *rows, size_t count, size_t hosts)
{
	double *loads = fl_alloc(hosts, sizeof(*loads));

	qsort(rows, count, sizeof(*rows), compare_longest_first);
	for (struct row *row = rows; row < rows + count; row++) {
		for (uint32_t host = 1; host < hosts; host++)
			if (loads[host] < loads[row->host])
				row->host = host;
		loads[row->host] += row->duration;
	}
	qsort(rows, count, sizeof(*rows), compare_members);
	free(loads);
}

static enum fl_code put_row(struct fl_buffer *lines, struct fl_tables *tables,
			    const struct fl_round *round, const struct row *row, bool has_hosts,
			    struct fl_error *err)
{
	const bool stays = fl_client_is_online(tables, row->client, round->opened + row->duration);
	char *drawn = fl_strdup(row->member->chosen), room[3][FL_NUMBER_SIZE];
	struct fl_record record, more;
	enum fl_code code = fl_record_parse(&more, drawn, FL_DEMANDS_MAX, err);

	fl_record_set(&more, "share", fl_print_real(room[0], row->share));
	fl_record_set(&more, "duration", fl_print_real(room[1], row->duration));
	fl_record_set(&more, "online_at_end", stays ? "yes" : "no");
	if (has_hosts)
		fl_record_set(&more, "host", fl_print_u64(room[2], row->host));
	fl_entry_load(tables, fl_client_entry(tables, row->client), &record);
	fl_record_remove(&record, "round");
	for (size_t i = 0; i < more.count; i++)
		fl_record_remove(&record, more.fields[i].key);
	if (code == FL_OK && 1 + record.count + more.count > FL_FIELDS_MAX)
		code = fl_fail(err, FL_EDATA, "client %s: more than %d keys in its long record",
			       row->member->id, FL_FIELDS_MAX);
	fl_put_u64(lines, "round", round->number);
	fl_put_record(lines, &record);
	fl_put_record(lines, &more);
	fl_put_end(lines);
	free(drawn);
	return code;
}

enum fl_code fl_cohort_check_field(void *tables, const char *key, struct fl_error *err)
{
	static const char *const own[] = { "round", "share", "duration", "online_at_end", "host" };

	for (size_t i = 0; i < FL_COUNT(own); i++)
		if (fl_text_is(key, own[i]))
			return FL_OK;
	for (const struct fl_key *known = fl_client_keys; known->name; known++)
		if (fl_text_is(key, known->name))
			return FL_OK;
	return fl_text_starts(key, "take_") ? FL_OK : fl_check_key(tables, "--fields", key, err);
}

static size_t make_rows(struct row *rows, struct fl_tables *tables,
			const struct fl_settings *settings, const struct fl_round *round)
{
	double samples = 0;
	size_t count = 0;

	for (size_t i = 0; i < round->count; i++) {
		const uint32_t client = fl_client_find_any(tables, round->members[i].id);

		if (!round->members[i].chosen || client == FL_NO_CLIENT)
			continue;
		rows[count] = (struct row){
			.member = &round->members[i],
			.client = client,
			.share = fl_if_nan(fl_client_samples(tables, client), 0),
			.duration =
				fl_if_nan(fl_client_expected_duration(tables, settings, client), 1),
		};
		samples += rows[count++].share;
	}
	for (size_t i = 0; i < count; i++)
		rows[i].share = samples > 0 ? rows[i].share / samples : 1 / (double)count;
	return count;
}

enum fl_code fl_cohort_put_lines(struct fl_buffer *lines, struct fl_tables *tables,
				 const struct fl_select_options *options,
				 const struct fl_round *round, uint32_t hosts, struct fl_error *err)
{
	struct fl_settings settings;
	enum fl_code code = FL_OK;

	FL_TRY(fl_settings_load(&settings, tables,
				options->is_dry_run ? &options->assignments : NULL, err));

	struct row *rows = fl_alloc(round->count, sizeof(*rows));
	const size_t count = make_rows(rows, tables, &settings, round);

	if (hosts)
		assign_hosts(rows, count, FL_MIN(hosts, count));
	for (size_t i = 0; i < count && code == FL_OK; i++)
		code = put_row(lines, tables, round, &rows[i], hosts, err);
	free(rows);
	return code;
}
