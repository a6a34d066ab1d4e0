/* The lines of a ledger: a head that fixes the budget, and then the charges. Every write is synced.
 * ledger.h decides what may be charged. */
#pragma once
#include "keys/primitives.h"
#include "state/log.h"

struct fl_stored_charge {
	uint64_t token, round;
	double sample_rate, noise;
	double epsilon; /* Of this charge and all before it. */
	struct fl_digest tag;
};

struct fl_ledger_file {
	char *path;
	struct fl_log log;
	uint64_t id; /* 0 until the head is read. */
	double epsilon, delta;
	struct fl_digest key_check;
	struct fl_stored_charge *charges;
	size_t count, capacity;
	struct fl_buffer *listing; /* If set, it gains a record for each charge that is read. */
};

void fl_ledger_file_init(struct fl_ledger_file *file, const char *path);
void fl_ledger_file_close(struct fl_ledger_file *file);
/* Lock the file, and read what it has gained. The caller releases the log, also on failure. */
enum fl_code fl_ledger_file_catch_up(struct fl_ledger_file *file, enum fl_log_access access,
				     struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if the file lacks the lines up to `seen`. */
enum fl_code fl_ledger_file_check_mark(const struct fl_ledger_file *file, struct fl_mark seen,
				       struct fl_error *err) FL_MUST_USE;
/* Both need the lock. The first makes the key and writes the head of an empty file. */
enum fl_code fl_ledger_file_create(struct fl_ledger_file *file, double epsilon, double delta,
				   struct fl_error *err) FL_MUST_USE;
enum fl_code fl_ledger_file_add(struct fl_ledger_file *file, const char *run,
				const struct fl_stored_charge *charge,
				struct fl_error *err) FL_MUST_USE;

static inline double fl_ledger_file_spent(const struct fl_ledger_file *file)
{
	return file->count ? file->charges[file->count - 1].epsilon : 0;
}

/* Append a record of the budget and what is spent, or with `lists_charges` one for each charge.
 * This needs neither the key nor the right to write. */
enum fl_code fl_ledger_describe(const char *path, bool lists_charges, struct fl_buffer *lines,
				struct fl_error *err) FL_MUST_USE;
