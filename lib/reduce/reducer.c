#include "reduce/reducer.h"

#include <stdlib.h>

#include "base/memory.h"
#include "reduce/tile.h"

struct fl_reducer {
	struct fl_method method;
	size_t n;
	bool is_weighted;
	struct fl_weights weights;
	struct fl_row_buffer buffer;
	const void **rows;
};

enum fl_code fl_reducer_new(struct fl_reducer **out, const struct fl_method *method,
			    const double *weights, size_t inputs, struct fl_error *err)
{
	*out = NULL;
	FL_TRY(fl_method_check(method, err));
	if (inputs == 0 || inputs > FL_INPUTS_MAX)
		return fl_fail(err, FL_EUSAGE, "%zu inputs: there must be from 1 to %d", inputs,
			       FL_INPUTS_MAX);
	if (weights)
		FL_TRY(fl_weights_check(method->rule, weights, inputs, err));

	struct fl_reducer *reducer = *out = fl_alloc(1, sizeof(*reducer));

	reducer->method = *method;
	reducer->n = inputs;
	reducer->rows = fl_alloc(inputs, sizeof(*reducer->rows));
	/* A lone input must come out unchanged, and (w * x) / w may round to another value. */
	reducer->is_weighted = weights && inputs > 1 && method->rule->traits & FL_RULE_WEIGHTED;
	if (reducer->is_weighted)
		fl_weights_init(&reducer->weights, weights, inputs);
	return FL_OK;
}

void fl_reducer_free(struct fl_reducer *reducer)
{
	if (!reducer)
		return;
	fl_weights_free(&reducer->weights);
	free(reducer->buffer.memory);
	free(reducer->buffer.rows);
	free(reducer->rows);
	free(reducer);
}

static bool reduce_tiles(struct fl_reducer *reducer, enum fl_dtype dtype, const void *const *inputs,
			 size_t count, enum fl_dtype out_dtype, void *out, struct fl_fault *fault)
{
	const size_t size = fl_dtype_size(dtype), out_size = fl_dtype_size(out_dtype);
	struct fl_tile tile = {
		.method = &reducer->method,
		.weights = reducer->is_weighted ? &reducer->weights : NULL,
		.buffer = &reducer->buffer,
		.dtype = dtype,
		.out_dtype = out_dtype,
		.rows = reducer->rows,
		.n = reducer->n,
	};

	for (size_t first = 0; first < count; first += FL_TILE) {
		for (size_t i = 0; i < reducer->n; i++)
			reducer->rows[i] = (const char *)inputs[i] + first * size;
		tile.count = FL_MIN(count - first, FL_TILE);
		tile.out = (char *)out + first * out_size;
		if (!reducer->method.rule->reduce(&tile, fault)) {
			fault->element += first;
			return false;
		}
	}
	return true;
}

bool fl_reduce_block(struct fl_reducer *reducer, enum fl_dtype dtype, const void *const *inputs,
		     size_t count, void *out, struct fl_fault *fault)
{
	return reduce_tiles(reducer, dtype, inputs, count, dtype, out, fault);
}

bool fl_reduce_block_wide(struct fl_reducer *reducer, enum fl_dtype dtype,
			  const void *const *inputs, size_t count, double *out,
			  struct fl_fault *fault)
{
	return reduce_tiles(reducer, dtype, inputs, count, FL_F64, out, fault);
}

bool fl_reduce_clipped_quickly(const struct fl_reducer *reducer, const struct fl_updates *updates,
			       const double *factors, double *out)
{
	const struct fl_weights *weights = reducer->is_weighted ? &reducer->weights : NULL;

	return reducer->method.rule->reduce == fl_mean &&
	       fl_kernels()->quick_clipped_mean(out, updates, factors,
						weights ? weights->scaled : NULL,
						weights ? weights->total : (double)reducer->n);
}
