/* The block reducer: n inputs' blocks of one type become one block. It does no I/O.
 *
 * Each element of the result depends only on that element of the inputs, on their order and on
 * their weights. So the bytes are the same however a tensor is cut into blocks, on any CPU. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "reduce/fault.h"
#include "reduce/kernel/kernels.h"
#include "reduce/rule/rule.h"

/* It holds scratch space, so each thread needs its own. */
struct fl_reducer;

/* `weights` has one for each input, or is NULL for equal ones. Refuses what fl_method_check and
 * fl_weights_check refuse, naming no file. For a rule with `choose`, pass only the chosen
 * inputs. */
enum fl_code fl_reducer_new(struct fl_reducer **out, const struct fl_method *method,
			    const double *weights, size_t inputs, struct fl_error *err) FL_MUST_USE;
void fl_reducer_free(struct fl_reducer *reducer); /* Accepts NULL. */

/* Reduce `count` elements, at any alignment, of a type that fl_rule_accepts. `out` may be one of
 * `inputs`. On a fault it returns false, and `out` is partly written. */
bool fl_reduce_block(struct fl_reducer *reducer, enum fl_dtype dtype, const void *const *inputs,
		     size_t count, void *out, struct fl_fault *fault) FL_MUST_USE;
/* The same for a float type, but the results stay in double, for further arithmetic. */
bool fl_reduce_block_wide(struct fl_reducer *reducer, enum fl_dtype dtype,
			  const void *const *inputs, size_t count, double *out,
			  struct fl_fault *fault) FL_MUST_USE;
/* The same for the mean of updates that are first multiplied by `factors`, where those are below 1.
 * False if the rule is another, or a result is not finite: the caller then clips them itself. */
bool fl_reduce_clipped_quickly(const struct fl_reducer *reducer, const struct fl_updates *updates,
			       const double *factors, double *out) FL_MUST_USE;
