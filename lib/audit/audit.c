#include "audit/audit.h"

#include <openssl/x509v3.h>
#include <stdlib.h>

#include "audit/chain.h"
#include "audit/models.h"
#include "audit/summary.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/temporary_folder.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "state/notes.h"
#include "state/rounds.h"

struct audit {
	struct fl_findings findings;
	struct fl_participation participation;
	struct fl_site_copy copy;
	struct fl_temporary_folder scratch;
	uint32_t done; /* How many rounds are complete, by the run's own note of its progress. */
};

static enum fl_code on_entry(void *context, struct fl_error *err)
{
	struct audit *audit = context;
	struct fl_findings *findings = &audit->findings;
	const struct fl_audit_options *options = findings->options;

	fl_participation_add(&audit->participation, findings);
	if (options->site)
		FL_TRY(fl_site_copy_check_round(&audit->copy, findings, err));
	if (!options->out || !fl_findings_round(findings))
		return FL_OK;
	fl_progress(options->observer, "checking the rounds", fl_findings_round(findings),
		    audit->done);
	return fl_audit_round_files(findings, audit->scratch.path, err);
}

/* A field of the run's note of this kind, or NULL. */
static const char *note_field(struct fl_tables *tables, const char *kind, const char *run,
			      const char *key)
{
	return fl_entry_get(tables, fl_note_about(tables, kind, run), key);
}

static enum fl_code check_site(struct audit *audit, struct fl_error *err)
{
	struct fl_findings *findings = &audit->findings;

	FL_TRY(fl_site_copy_check_rest(&audit->copy, findings, err));

	char *folder = fl_format(FL_SITE_RUN_FOLDER, findings->options->site, findings->run);
	const enum fl_code code = fl_audit_results(findings, folder, false, err);

	free(folder);
	return code;
}

static enum fl_code check_run(struct audit *audit, struct fl_buffer *summary, struct fl_error *err)
{
	struct fl_findings *findings = &audit->findings;
	const struct fl_audit_options *options = findings->options;
	struct fl_tables *tables = &findings->state->tables;

	audit->done = fl_round_number(note_field(tables, "progress", findings->run, "done"));
	if (options->site)
		FL_TRY(fl_site_copy_load(&audit->copy, findings, err));
	if (options->recomputes)
		FL_TRY(fl_temporary_folder_open(&audit->scratch, "fl-audit.", err));
	FL_TRY(fl_chain_check(findings, on_entry, audit, err));
	/* The note of progress is not signed, so this finds a cut only if that note was left
	 * unchanged. */
	if (audit->done >= findings->count)
		return fl_fail(err, FL_EDATA, "%s: run %s: round %u: its entry is missing",
			       findings->state->log.path, findings->run, findings->count);
	if (options->out)
		FL_TRY(fl_audit_results(findings, options->out,
					note_field(tables, "progress", findings->run, "complete"),
					err));
	if (options->site)
		FL_TRY(check_site(audit, err));
	fl_audit_put_summary(summary, findings, &audit->participation, &audit->copy);
	*err = findings->gap;
	return err->code;
}

static enum fl_code audit_run(struct fl_findings start, struct fl_buffer *summary,
			      struct fl_error *err)
{
	struct audit audit = { start };
	struct fl_findings *findings = &audit.findings;
	const enum fl_code code = check_run(&audit, summary, err);

	fl_temporary_folder_close(&audit.scratch);
	fl_site_copy_free(&audit.copy);
	fl_participation_free(&audit.participation);
	fl_signers_free(&findings->signers);
	fl_statement_free(&findings->plan);
	fl_statement_free(&findings->previous);
	fl_statement_free(&findings->entry);
	fl_buffer_free(&findings->admins);
	free(findings->entries);
	free(findings->best);
	return code;
}

/* Whether this entry is that of a plan which the run gave up before its first round. */
static bool is_abandoned_plan(struct fl_tables *tables, uint64_t entry, const char *run)
{
	return fl_entry_real(tables, entry, "round") == 0 &&
	       !fl_text_is(fl_entry_get(tables, entry, "token"),
			   note_field(tables, "run", run, "token"));
}

/* Whether the run has completed rounds with --sign, and yet has no entry. */
static bool has_lost_entries(struct fl_tables *tables, const char *run)
{
	const char *rule = note_field(tables, "run", run, "rule");

	return rule && strstr(rule, " sign=yes") && !fl_note_about(tables, FL_ENTRY_NOTE, run) &&
	       fl_round_number(note_field(tables, "progress", run, "done"));
}

/* The run that this note shows to need an audit, or NULL. Only one note shows that for each run. */
static const char *signed_run_of(struct fl_tables *tables, uint64_t note)
{
	const char *name = fl_entry_get(tables, note, "name");
	const char *run = fl_note_subject(name, FL_ENTRY_NOTE);

	if (run)
		return is_abandoned_plan(tables, note, run) ? NULL : run;
	run = fl_note_subject(name, "run");
	return run && has_lost_entries(tables, run) ? run : NULL;
}

/* Append the names of the runs to audit, each with a NUL. */
static enum fl_code list_runs(struct fl_state *state, const struct fl_audit_options *options,
			      struct fl_buffer *runs, struct fl_error *err)
{
	FL_TRY(fl_state_read_whole(state, err));
	for (uint32_t i = 0; i < fl_note_count(&state->tables); i++) {
		const char *run = signed_run_of(&state->tables, fl_note_at(&state->tables, i));

		if (!run || (options->run && !fl_text_is(run, options->run)))
			continue;
		if (runs->size && (options->out || options->site))
			return fl_fail(err, FL_EUSAGE,
				       "%s: it has several signed runs; name one with --run",
				       state->log.path);
		fl_buffer_add(runs, run, strlen(run) + 1);
	}
	if (runs->size)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: it has no signed history%s%s; fl-run --sign keeps one",
		       state->log.path, options->run ? " of run " : "",
		       options->run ? options->run : "");
}

static enum fl_code audit_runs(struct fl_findings start, struct fl_buffer *summary,
			       struct fl_error *err)
{
	struct fl_buffer runs = { 0 };
	enum fl_code code = list_runs(start.state, start.options, &runs, err);

	for (size_t at = 0; at < runs.size && code == FL_OK; at += strlen(runs.data + at) + 1) {
		start.run = runs.data + at;
		code = audit_run(start, summary, err);
	}
	fl_buffer_free(&runs);
	return code;
}

enum fl_code fl_audit(struct fl_state *state, const struct fl_audit_options *options,
		      struct fl_buffer *summary, struct fl_error *err)
{
	struct fl_buffer pem = { 0 };

	if (options->out && !fl_is_folder(options->out))
		return fl_fail(err, FL_ENOINPUT, "%s: no such folder", options->out);

	enum fl_code code = fl_read_file(options->authority, FL_PEM_MAX, &pem, err);
	X509 *authority = code == FL_OK ? fl_pem_certificate(&pem) : NULL;
	X509_CRL *revoked = code == FL_OK ? fl_pem_revocations(&pem) : NULL;

	if (code == FL_OK && (!authority || X509_check_ca(authority) != 1))
		code = fl_fail(
			err, FL_EDATA,
			"%s: not a CA's certificate; fl-keys export --public writes that as ca.pem",
			options->authority);
	if (code == FL_OK && revoked && !fl_revocations_are_from(revoked, authority))
		code = fl_fail(err, FL_EDATA, "%s: its revocation list is another CA's",
			       options->authority);
	if (code == FL_OK)
		code = audit_runs((struct fl_findings){ options, state, .signers = { authority },
							.revoked = revoked },
				  summary, err);
	X509_CRL_free(revoked);
	X509_free(authority);
	fl_secret_free(&pem);
	return code;
}
