/* The arithmetic of a transfer: each step turns the ranks' next bytes into the result's next.
 * It touches no member and no socket, so a worker can run it. */
#pragma once
#include "base/checksum.h"
#include "reduce/reducer.h"
#include "serve/collective/stored.h"
#include "serve/core/chunk.h"

/* One rank's part in a transfer. */
struct fl_rank_input {
	uint32_t rank;
	double weight;
	uint64_t length, taken;
	struct fl_chunk *payload; /* NULL unless the whole payload is in memory. */
	const char *kit; /* Whose quota the stored result counts against, or NULL. */
	struct fl_hasher *hasher; /* NULL unless the result is stored. */
	char *bytes; /* This step's share, to be filled unless the payload is whole. */
	size_t size;
};

/* Neighbouring tensors of one type, which reduce as one. */
struct fl_dtype_span {
	enum fl_dtype dtype;
	uint64_t end;
};

struct fl_steps {
	struct fl_rank_input *inputs; /* In the order of ranks. */
	size_t count;
	uint64_t length, done; /* Bytes of the result: in all, and before this step. */
	struct fl_chunk *chunk; /* This step's part of the result. */
	struct fl_hasher *hasher;
	struct fl_draft draft; /* It has a path only if the result is stored. */
	struct fl_receipt receipt; /* Complete after the last step. */

	/* For an allreduce. Other collectives concatenate their inputs. */
	struct fl_method method;
	struct fl_reducer *reducer;
	struct fl_dtype_span *spans, *span;
	char *windows;
	size_t window_size;
	const void **rows;
	bool has_fault;
	struct fl_fault fault;
	uint64_t fault_block; /* Where the block with the fault begins in the result. */
};

/* Zero it, set `inputs` (their first five fields), `count` and the draft's path, then open it. */
enum fl_code fl_steps_open(struct fl_steps *steps, const struct fl_call *terms,
			   struct fl_error *err) FL_MUST_USE;
/* On the loop: make the next chunk, and set each input's share. */
void fl_steps_plan(struct fl_steps *steps);
bool fl_steps_is_last(const struct fl_steps *steps);
/* Call once the shares are filled. The last step also commits the draft. */
enum fl_code fl_steps_run(struct fl_steps *steps, struct fl_error *err) FL_MUST_USE;
/* After a failed run: if an element was to blame, say which. */
void fl_steps_explain(const struct fl_steps *steps, const struct fl_layout *layout,
		      struct fl_error *err);
/* On the loop, once the draft is closed or committed. */
void fl_steps_close(struct fl_steps *steps);
