/* The texts of a secure round. The first byte chooses the parser: `t` a coordinator's transcript,
 * `s` a site's file of secrets, and any other the message that asks the sample site to reveal. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "harness.h"
#include "privacy/secure_site.h"

#define SAMPLES "tests/data/formats/"

static struct fl_kit kit;
static struct fl_buffer sample_secrets, sample_transcript;
static const char *sample_votes;

/* What is accepted is written back as a text that says the same, and can be unmasked or refused. */
static void check_transcript(const char *text)
{
	static struct fl_transcript transcript;
	struct fl_buffer first = { 0 }, second = { 0 };
	struct fl_masks masks = { 0 };

	if (is_accepted(fl_transcript_read(&transcript, text, false, &error), "") &&
	    transcript.threshold) {
		if (transcript.lists == FL_SECURE_STEPS)
			is_accepted(fl_transcript_unmask(&transcript, &masks, &error), "");
		fl_transcript_put(&first, &transcript);
		fl_transcript_free(&transcript);
		expect_ok(fl_transcript_read(&transcript, first.data, false, &error));
		fl_transcript_put(&second, &transcript);
		expect_same(&second, &first);
		fl_transcript_free(&transcript);
		is_accepted(fl_transcript_read(&transcript, first.data, true, &error), "");
	}
	fl_transcript_free(&transcript);
	fl_masks_free(&masks);
	fl_buffer_free(&first);
	fl_buffer_free(&second);
}

/* The fuzzer has no keys, so the sample site reveals nothing but what it did reveal. */
static void check_site(const char *secrets, const char *message)
{
	struct fl_secure_site site = { scratch_path("secrets"), &kit, FL_MIN_SITES };

	overwrite(site.path, secrets, strlen(secrets));
	if (is_accepted(fl_secure_site_open(&site, &error), site.path) &&
	    is_accepted(fl_secure_site_answer(&site, FL_SECURE_REVEAL, message, &error), "") &&
	    secrets == sample_secrets.data)
		expect(strstr(sample_transcript.data, site.letters[FL_SECURE_REVEAL]));
	fl_secure_site_close(&site);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!kit.key) {
		expect_ok(fl_kit_load(&kit, SAMPLES "site-1.kit", &error));
		expect_ok(fl_read_file(SAMPLES "secrets-1", 1 << 20, &sample_secrets, &error));
		expect_ok(
			fl_read_file(SAMPLES "transcript-1", 1 << 20, &sample_transcript, &error));

		const char *votes = strstr(sample_transcript.data, "step=3");

		sample_votes = fl_strndup(votes, (size_t)(strstr(votes, "step=4") - votes));
	}
	if (size == 0)
		return 0;

	char *text = fl_strndup((const char *)data + 1, size - 1);

	if (*data == 't')
		check_transcript(text);
	else
		check_site(*data == 's' ? text : sample_secrets.data,
			   *data == 's' ? sample_votes : text);
	free(text);
	return 0;
}
