/* A privacy ledger: a log whose head fixes a budget, and which then gains a charge for each noisy
 * release. The secret that its noise comes from is in FILE.key. */
#pragma once
#include "privacy/accountant.h"
#include "privacy/ledger_file.h"
#include "record/record.h"

/* A ledger as somebody last saw it. Whoever keeps one can tell if the ledger was since replaced by
 * an older copy or a new ledger. */
struct fl_ledger_mark {
	uint64_t id; /* Random, and never 0. In a mark, 0 means that no ledger was seen yet. */
	struct fl_mark end;
};

/* A ledger's mark as fields of a record, and back. Without those fields it has no id. */
void fl_put_ledger_mark(struct fl_buffer *line, struct fl_ledger_mark mark);
struct fl_ledger_mark fl_ledger_mark_of(const struct fl_record *record);

struct fl_charge {
	const char *run; /* For people who read the ledger. */
	uint64_t token;
	uint32_t round; /* 0 if the release belongs to no numbered round. */
	double sample_rate, noise;
};

struct fl_ledger;

/* Open the ledger, or create it and its key if there is none and `seen` has no id. A ledger with
 * another budget is FL_EDATA. So is one that is not `seen` or is behind it. A missing key, or a
 * missing ledger whose key exists or that was seen, is FL_ENOINPUT. *ledger is NULL on failure. */
enum fl_code fl_ledger_open(struct fl_ledger **ledger, const char *path, double epsilon,
			    double delta, struct fl_ledger_mark seen,
			    struct fl_error *err) FL_MUST_USE;
void fl_ledger_close(struct fl_ledger *ledger); /* Accepts NULL. */
/* FL_EDATA if `seen` is a mark of this same ledger that the ledger is behind. */
enum fl_code fl_ledger_check_mark(const struct fl_ledger *ledger, struct fl_ledger_mark seen,
				  struct fl_error *err) FL_MUST_USE;

/* The mark and the epsilon spent, as of the last call that read the ledger. */
struct fl_ledger_mark fl_ledger_mark(const struct fl_ledger *ledger);
double fl_ledger_spent(const struct fl_ledger *ledger);
/* How many more such charges the budget allows, up to `most`; and the least noise with which it
 * allows `rounds` more, or INFINITY. Neither reads the ledger again. */
uint32_t fl_ledger_affordable(const struct fl_ledger *ledger, const struct fl_charge *charge,
			      uint32_t most);
double fl_ledger_calibrate(const struct fl_ledger *ledger, double sample_rate, uint32_t rounds);

/* FL_EDENIED if the budget does not allow the charge, so that nobody trains in vain. A round that
 * has a charge already passes, since its release may be repeated for free. */
enum fl_code fl_ledger_check(struct fl_ledger *ledger, const struct fl_charge *charge,
			     struct fl_error *err) FL_MUST_USE;
/* Store the charge, unless the ledger has its tag already, and give the key of its noise. The tag
 * is an HMAC of the charge and of `release`, a SHA-256 of all else that decides the release. Over
 * budget it is FL_EDENIED, and nothing is stored. Here and above, a number beyond the limits in
 * accountant.h is FL_EUSAGE. */
enum fl_code fl_ledger_charge(struct fl_ledger *ledger, const struct fl_charge *charge,
			      const struct fl_digest *release, struct fl_digest *noise_key,
			      struct fl_error *err) FL_MUST_USE;
