/* A numbered collective's result in the spool, as flpipe-wire(5) describes it. These calls wait
 * for the disk, so they are for workers. */
#pragma once
#include "net/call.h"

/* What one rank gave. A repeated call must match it. */
struct fl_contribution {
	bool is_used;
	uint64_t length, checksum;
	double weight;
};

/* A result being written. Zero it, then set `path` and `sync`. */
struct fl_draft {
	char *path, *part_path;
	bool sync;
	int fd;
	uint64_t length;
	struct fl_buffer notes; /* What follows the result's bytes. */
};

/* These two write the notes: the call that all agreed on and the head, then each contribution. */
void fl_draft_describe(struct fl_draft *draft, const struct fl_call *terms,
		       const struct fl_head *head);
void fl_draft_add_contribution(struct fl_draft *draft, uint32_t rank,
			       const struct fl_contribution *given, const char *kit);
/* Once it is described: the most that the file will take, with this result and these many ranks,
 * whose kits' names have `name_bytes` in all. */
uint64_t fl_draft_size_bound(const struct fl_draft *draft, uint64_t length, size_t ranks,
			     size_t name_bytes);
enum fl_code fl_draft_append(struct fl_draft *draft, const void *bytes, size_t size,
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_draft_commit(struct fl_draft *draft, const struct fl_receipt *receipt,
			     struct fl_error *err) FL_MUST_USE;
/* Without a commit, it discards what was written. */
void fl_draft_close(struct fl_draft *draft);

/* A result being read. */
struct fl_stored {
	int fd;
	uint64_t offset; /* Of the result's bytes in the file. */
	struct fl_call terms;
	struct fl_layout layout;
	struct fl_head head;
	uint64_t *lengths;
	struct fl_receipt receipt;
	struct fl_contribution *contributions; /* By rank. */
	struct fl_buffer kits; /* For each contribution its kit's name, or "", and a NUL. */
};

/* A missing file is FL_ENOINPUT. Close it even after a failure. */
enum fl_code fl_stored_open(struct fl_stored *stored, const char *path,
			    struct fl_error *err) FL_MUST_USE;
/* Free what grows with the ranks and the tensors. The length and the receipt stay. */
void fl_stored_free_notes(struct fl_stored *stored);
void fl_stored_close(struct fl_stored *stored);
