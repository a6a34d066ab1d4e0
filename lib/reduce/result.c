#include <math.h>
#include <stdlib.h>

#include "reduce/files.h"

void fl_reduce_result_free(struct fl_reduce_result *outcome)
{
	for (size_t i = 0; i < outcome->count; i++)
		free(outcome->verdicts[i].fault);
	free(outcome->verdicts);
	*outcome = (struct fl_reduce_result){ 0 };
}

void fl_put_summary(struct fl_buffer *lines, const struct fl_reduction *reduction,
		    const struct fl_reduce_result *outcome)
{
	fl_put(lines, "model", reduction->output ? reduction->output : "-");
	fl_put_real(lines, "weight", outcome->weight);
	fl_put_checksum(lines, "xxh3", outcome->checksum);
	fl_put_end(lines);
}

static void put_if_known(struct fl_buffer *lines, const char *key, double value)
{
	if (!isnan(value))
		fl_put_real(lines, key, value);
}

void fl_put_verdicts(struct fl_buffer *lines, const struct fl_reduction *reduction,
		     const struct fl_reduce_result *outcome)
{
	for (size_t i = 0; i < outcome->count; i++) {
		const struct fl_reduce_input *source = &reduction->sources->items[i];
		const struct fl_verdict *verdict = &outcome->verdicts[i];

		if (source->id)
			fl_put(lines, "id", source->id);
		fl_put(lines, "model", source->path);
		fl_put_real(lines, "weight", reduction->recipe->unweighted ? 1 : source->weight);
		put_if_known(lines, "norm", verdict->norm);
		put_if_known(lines, "factor", verdict->factor);
		put_if_known(lines, "score", verdict->score);
		fl_put(lines, "used", verdict->used ? "yes" : "no");
		if (!verdict->used)
			fl_put(lines, "why", verdict->fault ? verdict->fault : "not chosen");
		fl_put_end(lines);
	}
}
