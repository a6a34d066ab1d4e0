/* One rank's call to a collective, and its result: what both ends and every transport agree on. */
#pragma once
#include "base/text.h"
#include "model/layout.h"
#include "reduce/fault.h"
#include "reduce/rule/rule.h"

#define FL_GROUP_SIZE_MAX 65536
#define FL_CALL_TIMEOUT 600.0
#define FL_PAYLOAD_MAX ((uint64_t)1 << 47) /* Keeps a group's total from overflowing. */
#define FL_SMALL_PAYLOAD ((size_t)16 << 10) /* A payload up to this is sent with the call. */
#define FL_LAYOUT_TEXT_MAX ((size_t)16 << 20)

enum fl_call_kind {
	FL_ALLREDUCE,
	FL_BROADCAST,
	FL_ALLGATHER
};
extern const char *const fl_call_kinds[]; /* The names by kind, then NULL. */

struct fl_call {
	enum fl_call_kind kind;
	char group[FL_ID_MAX + 1]; /* Empty: the unnamed group. */
	bool has_seq;
	uint64_t seq;
	bool fetch; /* Ask for a stored result. Of the fields below, only `timeout` counts then. */
	uint32_t rank, size;
	double timeout;
	uint64_t length; /* The payload's size. For a broadcast's receiver, see is_fixed. */
	bool is_fixed; /* Demand `length` of each rank in an allgather, or of a broadcast's root. */
	bool skips_result;
	bool continues; /* The rank's last call failed with FL_EDATA, and this is no fresh start. */

	/* Allreduce. The payload is the layout's tensors, end to end. */
	const struct fl_layout *layout;
	struct fl_method method;
	bool has_weight;
	double weight;
	uint32_t quorum; /* How many ranks are enough, or 0 for all. */
	double grace;

	/* Broadcast. */
	uint32_t root;
	bool is_folder; /* The payload is a tar archive of a folder. */
};

/* What is known of a result before its bytes arrive. The struct owns nothing that it points to. */
struct fl_head {
	uint64_t length;
	bool is_folder;
	/* In an allgather, the length of each of `size` ranks; else NULL. */
	const uint64_t *lengths;
	uint32_t size;
	const struct fl_layout *layout; /* For an allreduce's fetch. Otherwise NULL. */
};

/* What is known of a result once it is committed. */
struct fl_receipt {
	uint64_t checksum;
	uint32_t ranks; /* How many took part. */
	double weight; /* The total weight of those ranks. */
	bool is_late; /* The quorum closed without this rank. */
};

/* How many bytes the rank contributes. */
uint64_t fl_call_payload(const struct fl_call *call);
/* Check that the call makes sense by itself. The message has no "where: " prefix. */
enum fl_code fl_call_check(const struct fl_call *call, struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if two ranks' calls differ in anything that must agree, other than the length. */
enum fl_code fl_call_compare(const struct fl_call *call, const struct fl_call *other,
			     struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if `call` demands a length (see is_fixed) and `other` has a different one. */
enum fl_code fl_call_compare_length(const struct fl_call *call, const struct fl_call *other,
				    struct fl_error *err) FL_MUST_USE;
/* Put "group NAME, seq N" before the message, as far as the call has them. Returns its code. */
enum fl_code fl_call_prefix_error(const struct fl_call *call, struct fl_error *err);

/* The layout of one unnamed array of `length` bytes. FL_EDATA if they are not whole elements. */
enum fl_code fl_array_layout(struct fl_layout *layout, enum fl_dtype dtype, uint64_t length,
			     struct fl_error *err) FL_MUST_USE;
/* The tensor that holds this byte of an allreduce's payload. `offset` is below layout->bytes. */
const struct fl_tensor *fl_tensor_at(const struct fl_layout *layout, uint64_t offset);
/* Set *err to name the element at fault in a block that begins at byte `start` of such a payload,
 * and `rank` too if the fault is one input's. */
void fl_explain_fault(struct fl_error *err, const struct fl_layout *layout, uint64_t start,
		      const struct fl_fault *fault, uint32_t rank);
/* Append the ranks below `size` that pass `test`, as "0-3,7". Stops at about `limit` bytes. */
void fl_put_ranks(struct fl_buffer *text, uint32_t size, bool (*test)(const void *, uint32_t),
		  const void *context, size_t limit);
