#include "flow/site/transfers.h"

#include <stdlib.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/memory.h"

const char *fl_coordinator_name(const struct fl_orders *orders)
{
	return orders->admin ? orders->admin : fl_audience_names[FL_FOR_COORDINATOR];
}

static enum fl_code append(const struct fl_site *site, struct fl_transfer transfer,
			   const char *item, const struct fl_model_digest *contents, bool sync,
			   struct fl_error *err)
{
	char *path = fl_format("%s/transfers.log", site->home);
	struct fl_buffer line = { 0 };

	fl_put_real(&line, "time", fl_wall_clock());
	fl_put_given(&line, "run", transfer.run);
	if (transfer.round)
		fl_put_u64(&line, "round", transfer.round);
	fl_put(&line, "direction", transfer.is_sent ? "sent" : "received");
	fl_put(&line, "peer", transfer.peer);
	fl_put_u64(&line, "bytes", contents->bytes);
	fl_put(&line, "sha256", contents->sha256);
	fl_put(&line, "item", item);
	fl_put_end(&line);

	const enum fl_code code = fl_append_lines(path, &line, sync, err);

	fl_buffer_free(&line);
	free(path);
	return code;
}

enum fl_code fl_log_letter(const struct fl_site *site, struct fl_transfer transfer,
			   const char *item, const struct fl_buffer *text, struct fl_error *err)
{
	struct fl_model_digest contents = { .bytes = text->size };

	fl_print_sha256(contents.sha256, text->data, text->size);
	return append(site, transfer, item, &contents, false, err);
}

/* Only the line of a model that leaves is synced, since syncing each would slow every round. */
enum fl_code fl_log_model(const struct fl_site *site, struct fl_transfer transfer,
			  const struct fl_model_digest *model, struct fl_error *err)
{
	return append(site, transfer, model->label.text, model,
		      transfer.is_sent && !(site->options->output_flags & FL_OUTPUT_NO_SYNC), err);
}
