#include "flow/coordinator/privacy/transcript_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "keys/pem.h"
#include "record/stored_format.h"

#define TRANSCRIPT_MAX ((size_t)64 << 20)

static const struct fl_stored_format transcript_format = { "flpipe-transcript", 1 };

static char *transcript_path(const struct fl_run *run)
{
	return fl_format("%s/" FL_TRANSCRIPT_FILE, run->store.folder);
}

enum fl_code fl_run_store_transcript(struct fl_run *run, struct fl_error *err)
{
	char *path = transcript_path(run);
	struct fl_buffer text = { 0 };

	fl_put_format(&text, &transcript_format);
	fl_put_end(&text);
	fl_transcript_put(&text, &run->transcript);

	const enum fl_code code = fl_write_file(path, text.data, text.size, FL_OUTPUT_PRIVATE, err);

	fl_secret_free(&text);
	free(path);
	return code;
}

enum fl_code fl_run_load_transcript(struct fl_run *run, struct fl_error *err)
{
	char *path = transcript_path(run);
	struct fl_buffer text = { 0 };
	struct fl_record head;
	enum fl_code code = fl_read_file(path, TRANSCRIPT_MAX, &text, err);
	const char *rest = strchr(fl_buffer_text(&text), '\n');

	fl_transcript_free(&run->transcript);
	if (code == FL_OK &&
	    (fl_parse_format(&head, &text, &transcript_format, err) != FL_OK ||
	     fl_transcript_read(&run->transcript, rest ? rest + 1 : "", false, err) != FL_OK))
		code = fl_fail_at(err, "%s", path);
	fl_secret_free(&text);
	free(path);
	return code == FL_ENOINPUT ? FL_OK : code;
}

enum fl_code fl_run_remove_transcript(const struct fl_run *run, struct fl_error *err)
{
	char *path = transcript_path(run);
	const enum fl_code code =
		unlink(path) == 0 || errno == ENOENT ? FL_OK : fl_fail_errno(err, "%s", path);

	free(path);
	return code;
}
