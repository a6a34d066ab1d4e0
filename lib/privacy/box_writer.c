#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "keys/seal.h"
#include "privacy/box.h"
#include "privacy/mask_journal.h"

const struct fl_stored_format fl_box_format = { "flpipe-box", 1 };

struct writer {
	const struct fl_masking *masking;
	char *journal;
	struct fl_kit kit;
	STACK_OF(X509) *peers;
	struct fl_words words;
	struct fl_encoding update;
	struct fl_mask_plan plan;
	size_t self;
	struct fl_masks masks;
	struct fl_buffer text, header;
	struct fl_output output;
};

static enum fl_code read_peers(struct writer *writer, struct fl_error *err)
{
	const struct fl_masking *masking = writer->masking;

	FL_TRY(fl_read_file(masking->peers, FL_PEM_MAX, &writer->text, err));
	if (!(writer->peers = fl_pem_certificates(&writer->text)))
		return fl_fail(err, FL_EDATA, "%s: a certificate is damaged", masking->peers);

	const size_t count = (size_t)sk_X509_num(writer->peers);

	if (!count || count > FL_SECURE_SITES_MAX)
		return fl_fail(err, FL_EDATA, "%s: it has %zu certificates, not 2 to %d",
			       masking->peers, count, FL_SECURE_SITES_MAX);
	if (count < masking->min_sites)
		return fl_fail(err, FL_EDENIED, "%s: it has %zu sites, and --min-sites is %zu",
			       masking->peers, count, masking->min_sites);
	return FL_OK;
}

/* Without a base, the model itself gives the layout. */
static enum fl_code open_models(struct writer *writer, struct fl_error *err)
{
	const struct fl_masking *masking = writer->masking;
	const struct fl_model_options options = fl_recipe_model_options(&masking->recipe, NULL);

	if (masking->base) {
		FL_TRY(fl_words_open(&writer->words, NULL, err));
		return fl_words_open_update(&writer->words, masking->model, &writer->update.model,
					    err);
	}
	FL_TRY(fl_model_open(&writer->update.model, masking->model, &options, err));
	return fl_words_open(&writer->words, fl_model_layout(writer->update.model), err);
}

static void put_plan(struct writer *writer, const struct fl_digest *base)
{
	const struct fl_masking *masking = writer->masking;
	const size_t count = (size_t)sk_X509_num(writer->peers);
	struct fl_identity *holders = fl_alloc(count, sizeof(*holders));
	struct fl_plan_site sites[FL_SECURE_SITES_MAX];
	char digest[FL_DIGEST_TEXT_SIZE];
	struct fl_buffer fields = { 0 };

	for (size_t i = 0; i < count; i++) {
		const X509 *certificate = sk_X509_value(writer->peers, (int)i);

		fl_certificate_identity(certificate, &holders[i]);
		sites[i] = (struct fl_plan_site){ holders[i].name, fl_card_of(certificate) };
	}
	fl_put(&fields, "protocol", "one-shot");
	fl_put(&fields, "run", masking->run);
	fl_put_u64(&fields, "round", masking->round);
	fl_put(&fields, "base", masking->base ? fl_print_digest(digest, base) : "none");
	fl_put_real(&fields, "clip", masking->recipe.clip);
	fl_buffer_resize(&writer->text, 0);
	fl_mask_plan_put(&writer->text, fields.data, sites, count);
	fl_layout_put(&writer->text, &writer->words.layout);
	for (size_t i = 0; i < count; i++)
		free((char *)sites[i].card);
	free(holders);
	fl_buffer_free(&fields);
}

static enum fl_code add_masks(struct writer *writer, struct fl_error *err)
{
	const struct fl_mask_plan *plan = &writer->plan;

	FL_TRY(fl_mask_plan_parse(&writer->plan, writer->text.data, err));
	FL_TRY(fl_mask_plan_verify(plan, &writer->kit, &writer->self, err));
	for (size_t peer = 0; peer < plan->count; peer++) {
		EVP_PKEY *key = fl_mask_plan_key(plan, peer);
		struct fl_digest secret;
		const bool has_agreed = fl_agree(&secret, writer->kit.key, key);

		EVP_PKEY_free(key);
		if (!has_agreed)
			return fl_fail(err, FL_EDATA, "the key of %s is not on the curve P-256",
				       plan->sites[peer].id);
		if (peer != writer->self)
			fl_masks_add_pair(&writer->masks, &secret, &plan->context, writer->self,
					  peer);
		OPENSSL_cleanse(&secret, sizeof(secret));
	}
	return FL_OK;
}

/* The signature covers the line up to its own field. */
static enum fl_code sign_header(struct writer *writer, struct fl_error *err)
{
	const struct fl_file spool = { (char *)writer->words.name, writer->words.fd,
				       .size = fl_words_size(&writer->words) };
	struct fl_buffer *header = &writer->header;
	unsigned char signature[FL_SIGNATURE_MAX];
	char text[FL_DIGEST_TEXT_SIZE];
	EVP_MD_CTX *hash = fl_sha256_begin();
	const enum fl_code code = fl_file_stream(&spool, 0, spool.size, fl_sha256_add, hash, err);
	struct fl_digest digest = fl_sha256_end(hash);

	FL_TRY(code);
	fl_put_format(header, &fl_box_format);
	fl_put(header, "id", writer->plan.sites[writer->self].id);
	fl_put(header, "context", fl_print_digest(text, &writer->plan.context));
	fl_put(header, "sha256", fl_print_digest(text, &digest));
	fl_put(header, "model_format", fl_model_format(writer->update.model));
	fl_put_u64(header, "plan_bytes", writer->text.size);
	digest = fl_sha256(header->data, header->size);

	char *word =
		fl_to_base64(signature, (int)fl_sign_digest(signature, writer->kit.key, &digest));

	fl_put(header, "signature", word);
	free(word);
	return FL_OK;
}

static enum fl_code spool_box(struct writer *writer, struct fl_error *err)
{
	const struct fl_masking *masking = writer->masking;
	struct fl_digest base;

	if (masking->base)
		FL_TRY(fl_sha256_path(masking->base, &base, err));
	FL_TRY(open_models(writer, err));
	put_plan(writer, &base);
	if (add_masks(writer, err) != FL_OK)
		return fl_fail_at(err, "%s", masking->peers);
	writer->update.terms = writer->plan.count;
	FL_TRY(fl_words_measure(&writer->words, &writer->update, err));
	FL_TRY(fl_words_add(&writer->words, &writer->update, err));
	return sign_header(writer, err);
}

/* Not one byte of the box is written where others could see it before the journal has it. */
static enum fl_code write_box(struct writer *writer, struct fl_error *err)
{
	const struct fl_masking *masking = writer->masking;
	struct fl_buffer *header = &writer->header;
	struct fl_output *output = &writer->output;

	FL_TRY(fl_kit_load(&writer->kit, masking->kit, err));
	FL_TRY(read_peers(writer, err));
	FL_TRY(fl_output_open(output, masking->output, masking->output_flags, err));
	FL_TRY(spool_box(writer, err));
	FL_TRY(fl_mask_journal_claim(writer->journal, masking->run, masking->round, header, err));
	fl_buffer_printf(header, "\n%s", writer->text.data);
	FL_TRY(fl_write_all(output->fd, output->name, header->data, header->size, err));
	FL_TRY(fl_copy(writer->words.fd, writer->words.name, output->fd, output->name, err));
	return fl_output_commit(output, err);
}

/* A link to a kit must not give it a second journal. The caller frees the path. */
static char *journal_path(const struct fl_masking *masking)
{
	struct stat status;
	char *kit = lstat(masking->kit, &status) == 0 && S_ISLNK(status.st_mode) ?
			    realpath(masking->kit, NULL) :
			    NULL;
	char *path = masking->journal ? fl_strdup(masking->journal) :
					fl_format("%s.masks", kit ? kit : masking->kit);

	free(kit);
	return path;
}

enum fl_code fl_mask_model(const struct fl_masking *masking, struct fl_error *err)
{
	struct writer writer = { masking, journal_path(masking),
				 .words = { &masking->recipe, false, masking->base, -1 },
				 .update = { .weight = masking->weight, .masks = &writer.masks } };
	const enum fl_code code = write_box(&writer, err);

	fl_output_close(&writer.output);
	fl_buffer_free(&writer.header);
	fl_buffer_free(&writer.text);
	fl_masks_free(&writer.masks);
	fl_mask_plan_free(&writer.plan);
	fl_model_close(writer.update.model);
	fl_words_close(&writer.words);
	fl_certificates_free(writer.peers);
	fl_kit_free(&writer.kit);
	free(writer.journal);
	return code;
}
