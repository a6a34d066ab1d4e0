/* The parts of a run's signed history, as flpipe-history(5) describes them. An entry is the
 * coordinator's statement on a round, and a receipt is a site's on its update. */
#pragma once
#include "keys/statement.h"
#include "state/tables.h"

/* The state keeps them in notes of these kinds, whose subject is the run's name or the
 * certificate's SHA-256. Compacting keeps every line of such a note, and not only the last. */
#define FL_ENTRY_NOTE "entry"
#define FL_RECEIPT_NOTE "receipt"
#define FL_CERTIFICATE_NOTE "certificate"

/* A site's folder for a run, and the file in it with the site's receipts and the entries it saw. */
#define FL_SITE_RUN_FOLDER "%s/runs/%s"
#define FL_SITE_RECEIPTS FL_SITE_RUN_FOLDER "/receipts"
/* What a run's folder may have of a round: its updates, its result without the extension, and the
 * optimiser's moments after it. */
#define FL_KEPT_UPDATES "%s/updates/%u"
#define FL_SAVED_ROUND "%s/rounds/%u"
#define FL_SAVED_MOMENTS "%s/resume/moments-%u.safetensors"

extern const struct fl_stored_format fl_entry_format, fl_receipt_format;

bool fl_is_history_note(const char *name);
/* Begin the state's line for a note of that kind. */
void fl_put_history_note(struct fl_buffer *line, const char *kind, const char *subject);
/* The certificate with this SHA-256 as a card, or NULL if the state lacks it. */
const char *fl_history_card(struct fl_tables *tables, const char *sha256);
/* Append the note of the signer's certificate, unless the state has it. A site's has its id, so
 * that it is erased with the site. */
void fl_put_certificate_note(struct fl_buffer *lines, struct fl_tables *tables,
			     const struct fl_signer *signer);
/* Append the line that stands for an erased receipt. */
void fl_put_erased_receipt(struct fl_buffer *line, const char *run, const char *sha256);

struct fl_site_receipt {
	const char *run;
	uint64_t token;
	uint32_t round;
	const char *site;
	double weight;
	/* In hexadecimal: three SHA-256, and a random number, without which the digest of an erased
	 * receipt could confirm a guess at it. */
	const char *base, *update, *seen, *salt;
	double epsilon, delta; /* Of the site's own budget, if the second is above 0. */
};

void fl_site_receipt_put(struct fl_buffer *line, const struct fl_site_receipt *receipt);
char *fl_print_salt(char text[FL_DIGEST_TEXT_SIZE]); /* Returns `text`, with a new salt. */

/* Where --keep-updates has a site's update in a run's folder, without the extension. The caller
 * frees it. */
char *fl_kept_update_stem(const char *folder, uint32_t round, const char *site);
