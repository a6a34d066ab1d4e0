#include "audit/history.h"

#include <stdlib.h>

#include "base/memory.h"
#include "keys/seal.h"
#include "net/mail_item.h"
#include "state/notes.h"

const struct fl_stored_format fl_entry_format = { "flpipe-entry", 1 };
const struct fl_stored_format fl_receipt_format = { "flpipe-receipt", 1 };

bool fl_is_history_note(const char *name)
{
	return fl_note_subject(name, FL_ENTRY_NOTE) || fl_note_subject(name, FL_RECEIPT_NOTE) ||
	       fl_note_subject(name, FL_CERTIFICATE_NOTE);
}

void fl_put_history_note(struct fl_buffer *line, const char *kind, const char *subject)
{
	char *name = fl_format("%s %s", kind, subject);

	fl_put(line, "@", "note");
	fl_put(line, "name", name);
	free(name);
}

const char *fl_history_card(struct fl_tables *tables, const char *sha256)
{
	return fl_entry_get(tables, fl_note_about(tables, FL_CERTIFICATE_NOTE, sha256), "card");
}

void fl_put_certificate_note(struct fl_buffer *lines, struct fl_tables *tables,
			     const struct fl_signer *signer)
{
	if (fl_note_about(tables, FL_CERTIFICATE_NOTE, signer->sha256))
		return;

	char *card = fl_card_of(signer->certificate);

	fl_put_history_note(lines, FL_CERTIFICATE_NOTE, signer->sha256);
	fl_put(lines, signer->holder.role == FL_ROLE_SITE ? "id" : "admin", signer->holder.name);
	fl_put(lines, "card", card);
	fl_put_end(lines);
	free(card);
}

void fl_put_erased_receipt(struct fl_buffer *line, const char *run, const char *sha256)
{
	fl_put_history_note(line, FL_RECEIPT_NOTE, run);
	fl_put(line, "erased", sha256);
	fl_put_end(line);
}

char *fl_print_salt(char text[FL_DIGEST_TEXT_SIZE])
{
	struct fl_digest salt;

	arc4random_buf(&salt, sizeof(salt));
	return fl_print_digest(text, &salt);
}

void fl_site_receipt_put(struct fl_buffer *line, const struct fl_site_receipt *receipt)
{
	fl_put_format(line, &fl_receipt_format);
	fl_put(line, "run", receipt->run);
	fl_put_checksum(line, "token", receipt->token);
	fl_put_u64(line, "round", receipt->round);
	fl_put(line, "id", receipt->site);
	fl_put_real(line, "weight", receipt->weight);
	fl_put(line, "base", receipt->base);
	fl_put(line, "update", receipt->update);
	fl_put(line, "seen", receipt->seen);
	fl_put(line, "salt", receipt->salt);
	if (receipt->delta > 0) {
		fl_put_real(line, "epsilon", receipt->epsilon);
		fl_put_real(line, "delta", receipt->delta);
	}
}

char *fl_kept_update_stem(const char *folder, uint32_t round, const char *site)
{
	char *name = fl_mail_file_name(site);
	char *stem = fl_format(FL_KEPT_UPDATES "/%s", folder, round, name);

	free(name);
	return stem;
}
