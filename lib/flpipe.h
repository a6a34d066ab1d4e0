/* flpipe: allreduce, broadcast and allgather on memory buffers. The reference is flpipe(3).
 * Build with: cc program.c $(pkg-config --cflags --libs flpipe) */
#ifndef FLPIPE_H
#define FLPIPE_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* What a call returns. The numbers are the commands' exit statuses. Later versions may add more. */
enum flpipe_status {
	FLPIPE_OK = 0,
	FLPIPE_EUSAGE = 64, /* An argument is wrong. */
	FLPIPE_EDATA = 65, /* Ranks disagree, or a value is NaN. */
	FLPIPE_ENOINPUT = 66, /* There is no such kit. */
	FLPIPE_EUNREACHABLE = 69,
	FLPIPE_ENOMEM = 71,
	FLPIPE_EIO = 74,
	FLPIPE_ELATER = 75, /* The timeout passed. */
	FLPIPE_EDENIED = 77
};

enum flpipe_type {
	FLPIPE_F64 = 0,
	FLPIPE_F32 = 1,
	FLPIPE_F16 = 2,
	FLPIPE_BF16 = 3,
	FLPIPE_F8_E4M3 = 4,
	FLPIPE_F8_E5M2 = 5,
	FLPIPE_I64 = 6,
	FLPIPE_I32 = 7,
	FLPIPE_I16 = 8,
	FLPIPE_I8 = 9,
	FLPIPE_U64 = 10,
	FLPIPE_U32 = 11,
	FLPIPE_U16 = 12,
	FLPIPE_U8 = 13,
	FLPIPE_BOOL = 14
};

enum flpipe_op {
	FLPIPE_MEAN = 0,
	FLPIPE_SUM = 1,
	FLPIPE_MIN = 2,
	FLPIPE_MAX = 3,
	FLPIPE_AND = 4,
	FLPIPE_OR = 5,
	FLPIPE_XOR = 6,
	FLPIPE_MEDIAN = 7,
	FLPIPE_TRIMMED = 8
};

/* Start from all zeros: a field that is zero takes its default. A server over TCP is dialled
 * through the HTTP proxy that FL_PROXY names, if any. */
struct flpipe_options {
	const char *server; /* FL_SERVER, else ./fl.sock. */
	const char *group; /* FL_GROUP, else the unnamed group. */
	const char *kit; /* FL_KIT, else plain text. */
	int insecure; /* Allow plain text beyond this host, and ignore FL_KIT. */
	int rank, size; /* With size 0, both come from FL_RANK and FL_SIZE, or from a launcher. */
	double timeout; /* Fail after this many seconds without progress. Default: 600. */
	double connect_timeout; /* Keep trying to reach the server this long. Default: 10. */
	uint64_t reserved[16]; /* Must be zero. Later versions will put new fields here. */
};

/* One rank's connection, which stays open between calls. One thread at a time may use it. */
struct flpipe;

/* `options` may be NULL. *fl is set even on failure, for flpipe_error; close it either way. */
int flpipe_open(struct flpipe **fl, const struct flpipe_options *options);
void flpipe_close(struct flpipe *fl); /* Accepts NULL. */
/* A one-line message about the last failure, valid until the next call. */
const char *flpipe_error(const struct flpipe *fl);
int flpipe_rank(const struct flpipe *fl);
int flpipe_size(const struct flpipe *fl);
const char *flpipe_version(void);

/* In all of these, `in` and `out` may overlap, at the cost of a copy. After a failure, what `out`
 * holds is undefined. */
int flpipe_allreduce(struct flpipe *fl, const void *in, void *out, size_t count,
		     enum flpipe_type type, enum flpipe_op op);
/* Every rank gives the same `size`, in bytes. */
int flpipe_broadcast(struct flpipe *fl, void *buffer, size_t size, int root);
/* `out` has room for `size` bytes from each rank. */
int flpipe_allgather(struct flpipe *fl, const void *in, size_t size, void *out);
/* Ranks may give different sizes. The caller frees *out. `sizes`, unless NULL, gets each rank's. */
int flpipe_allgatherv(struct flpipe *fl, const void *in, size_t size, void **out, size_t *sizes);
int flpipe_barrier(struct flpipe *fl);

/* Give the next call this number; each success adds 1. A numbered call is safe to repeat, and
 * survives a broken link or a restart of the server. It needs a named group. */
void flpipe_set_seq(struct flpipe *fl, uint64_t seq);
/* These apply to the allreduces that follow. A negative weight, or a quorum of 0, means none. */
void flpipe_set_weight(struct flpipe *fl, double weight);
void flpipe_set_trim(struct flpipe *fl, double share);
void flpipe_set_quorum(struct flpipe *fl, int quorum, double grace);
/* Whether the last call's quorum closed without this rank. It got the result all the same. */
int flpipe_was_late(const struct flpipe *fl);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
#endif
