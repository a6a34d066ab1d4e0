/* A tensor is halved repeatedly into tiles that fit in memory and keep long runs in both files. A
 * tile is filled in pieces that one read covers, then written one contiguous run at a time. */
#include "model/scan/gather.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

#define TILE_SIZE ((size_t)2 << 20)
#define PIECE_SIZE ((size_t)128 << 10)
#define CHEAP_READ 4096 /* Reading this many unwanted bytes costs less than another call. */

/* Strides and positions are in bytes from here on. */
struct gather {
	const struct fl_file *from;
	struct fl_file *to;
	unsigned rank;
	size_t width;
	uint64_t from_strides[FL_RANK_MAX], to_strides[FL_RANK_MAX], tile_strides[FL_RANK_MAX];
	char tile[TILE_SIZE], piece[PIECE_SIZE];
};

struct box {
	uint64_t extents[FL_RANK_MAX];
	uint64_t from, to; /* Its first element in the source, and in the tile or the result. */
};

bool fl_strides_are_c_order(const struct fl_tensor *tensor, const uint64_t *strides)
{
	uint64_t step = 1;

	for (unsigned d = tensor->rank; tensor->count > 0 && d-- > 0; step *= tensor->shape[d])
		if (tensor->shape[d] > 1 && strides[d] != step)
			return false;
	return true;
}

/* Set the strides of the box in C order. Returns its size in bytes. */
static uint64_t set_c_strides(const struct gather *gather, const struct box *box, uint64_t *strides)
{
	uint64_t step = gather->width;

	for (unsigned d = gather->rank; d-- > 0; step *= box->extents[d])
		strides[d] = step;
	return step;
}

static struct box split(const struct gather *gather, struct box *box, unsigned d,
			const uint64_t *to_strides)
{
	struct box rest = *box;

	box->extents[d] /= 2;
	rest.extents[d] -= box->extents[d];
	rest.from += box->extents[d] * gather->from_strides[d];
	rest.to += box->extents[d] * to_strides[d];
	return rest;
}

static inline void copy_row(char *to, uint64_t to_step, const char *from, uint64_t from_step,
			    uint64_t count, size_t width)
{
	for (uint64_t i = 0; i < count; i++)
		memcpy(to + i * to_step, from + i * from_step, width);
}

/* Copy a piece into the tile, looping over dimensions from `d` on, with `row` innermost. */
static void scatter(const struct gather *gather, const struct box *box, unsigned d, unsigned row,
		    char *to, const char *from)
{
	const uint64_t to_step = gather->tile_strides[row], from_step = gather->from_strides[row];

	if (d < gather->rank)
		for (uint64_t i = 0; i < (d == row ? 1 : box->extents[d]); i++)
			scatter(gather, box, d + 1, row, to + i * gather->tile_strides[d],
				from + i * gather->from_strides[d]);
	else if (gather->width == 4) /* A constant width makes each copy one instruction. */
		copy_row(to, to_step, from, from_step, box->extents[row], 4);
	else if (gather->width == 2)
		copy_row(to, to_step, from, from_step, box->extents[row], 2);
	else
		copy_row(to, to_step, from, from_step, box->extents[row], gather->width);
}

static enum fl_code fill_tile(struct gather *gather, struct box box, struct fl_error *err)
{
	uint64_t span = gather->width, size = gather->width, widest_stride = 0;
	unsigned widest = 0, longest = 0;

	for (unsigned d = 0; d < gather->rank; d++) {
		span += (box.extents[d] - 1) * gather->from_strides[d];
		size *= box.extents[d];
		if (box.extents[d] > 1 && gather->from_strides[d] > widest_stride)
			widest_stride = gather->from_strides[widest = d];
		if (box.extents[d] >= box.extents[longest])
			longest = d;
	}
	if (span > PIECE_SIZE || span > 4 * size + CHEAP_READ) {
		const struct box rest = split(gather, &box, widest, gather->tile_strides);

		FL_TRY(fill_tile(gather, box, err));
		return fill_tile(gather, rest, err);
	}
	FL_TRY(fl_file_read(gather->from, box.from, span, gather->piece, err));
	scatter(gather, &box, 0, longest, gather->tile + box.to, gather->piece);
	return FL_OK;
}

static enum fl_code write_runs(const struct gather *gather, const struct box *box, unsigned d,
			       const char *from, uint64_t to, struct fl_error *err)
{
	if (gather->tile_strides[d] == gather->to_strides[d])
		return fl_pwrite_all(gather->to->fd, gather->to->name, from,
				     box->extents[d] * gather->tile_strides[d], to, err);
	for (uint64_t i = 0; i < box->extents[d]; i++)
		FL_TRY(write_runs(gather, box, d + 1, from + i * gather->tile_strides[d],
				  to + i * gather->to_strides[d], err));
	return FL_OK;
}

/* The dimension to halve: the one whose runs are longest in the file where they are shorter. */
static unsigned cheapest_cut(const struct gather *gather, const struct box *box)
{
	uint64_t best_run = 0;
	unsigned best = 0;

	for (unsigned d = 0; d < gather->rank; d++) {
		const uint64_t from = gather->from_strides[d], to = gather->to_strides[d];
		const uint64_t run = box->extents[d] * (from ? FL_MIN(from, to) : to);

		if (box->extents[d] > 1 && run > best_run) {
			best_run = run;
			best = d;
		}
	}
	return best;
}

static enum fl_code copy_box(struct gather *gather, struct box box, struct fl_error *err)
{
	if (set_c_strides(gather, &box, gather->tile_strides) > TILE_SIZE) {
		const struct box rest =
			split(gather, &box, cheapest_cut(gather, &box), gather->to_strides);

		FL_TRY(copy_box(gather, box, err));
		return copy_box(gather, rest, err);
	}

	const uint64_t to = box.to;

	box.to = 0;
	FL_TRY(fill_tile(gather, box, err));
	return write_runs(gather, &box, 0, gather->tile, to, err);
}

enum fl_code fl_gather(const struct fl_file *from, uint64_t offset, const struct fl_tensor *tensor,
		       const uint64_t *strides, struct fl_file *scratch, struct fl_error *err)
{
	struct gather *gather = fl_resize(NULL, 1, sizeof(*gather));
	struct box whole = { .from = offset, .to = scratch->size };

	gather->from = from;
	gather->to = scratch;
	gather->rank = tensor->rank;
	gather->width = fl_dtype_size(tensor->dtype);
	for (unsigned d = 0; d < tensor->rank; d++) {
		whole.extents[d] = tensor->shape[d];
		gather->from_strides[d] = tensor->shape[d] > 1 ? strides[d] * gather->width : 0;
	}
	scratch->size += set_c_strides(gather, &whole, gather->to_strides);

	const enum fl_code code = copy_box(gather, whole, err);

	free(gather);
	return code;
}
