/* The public library. Whatever grows with a payload is allocated here, where it may fail. */
#include "flpipe.h"

#include <inttypes.h>
#include <stdlib.h>

#include "collective/client.h"

#define OUT_OF_MEMORY ((enum fl_code)FLPIPE_ENOMEM)

static const enum fl_dtype dtypes[] = { FL_F64,	    FL_F32, FL_F16, FL_BF16, FL_F8_E4M3,
					FL_F8_E5M2, FL_I64, FL_I32, FL_I16,  FL_I8,
					FL_U64,	    FL_U32, FL_U16, FL_U8,   FL_BOOL };
static const char *const rules[] = { "mean", "sum", "min",    "max",	"and",
				     "or",   "xor", "median", "trimmed" };

struct flpipe {
	struct fl_client client;
	enum fl_code open_code; /* If opening failed, every later call returns this code. */
	struct fl_call next; /* What all calls share. */
	double weight, trim, grace;
	int quorum;
	struct fl_receipt receipt;
	struct fl_error err;
};

static const char *or_variable(const char *value, const char *name)
{
	if (!value)
		value = secure_getenv(name);
	return value && *value ? value : NULL;
}

static enum fl_code take_options(struct flpipe *fl, const struct flpipe_options *options)
{
	const char *group = or_variable(options->group, "FL_GROUP");

	for (size_t i = 0; i < FL_COUNT(options->reserved); i++)
		if (options->reserved[i] != 0)
			return fl_fail(&fl->err, FL_EUSAGE,
				       "the options were not zeroed first, or need a newer "
				       "libflpipe than " FL_VERSION);
	if (options->rank < 0 || options->size < 0 || (options->rank > 0 && options->size == 0))
		return fl_fail(&fl->err, FL_EUSAGE, "rank %d of size %d makes no sense",
			       options->rank, options->size);
	if (!(options->timeout >= 0 && options->timeout < 1e12) || !(options->connect_timeout >= 0))
		return fl_fail(&fl->err, FL_EUSAGE, "a timeout is not a number of seconds");
	if (group && fl_id_check(group, &fl->err) != FL_OK) {
		fl->err.code = FL_EUSAGE;
		return fl_fail_at(&fl->err, "group");
	}
	if (group)
		memcpy(fl->next.group, group, strlen(group) + 1);
	fl->next.rank = options->size ? (uint32_t)options->rank : FL_UNSET;
	fl->next.size = options->size ? (uint32_t)options->size : FL_UNSET;
	fl->next.timeout = options->timeout > 0 ? options->timeout : FL_CALL_TIMEOUT;
	return FL_OK;
}

static enum fl_code open_client(struct flpipe *fl, const struct flpipe_options *options)
{
	const struct fl_endpoint endpoint = {
		.server = or_variable(options->server, "FL_SERVER"),
		.kit = options->insecure ? options->kit : or_variable(options->kit, "FL_KIT"),
		.insecure = options->insecure != 0,
		.connect_timeout = options->connect_timeout > 0 ? options->connect_timeout :
								  FL_CONNECT_TIMEOUT,
	};

	FL_TRY(take_options(fl, options));
	FL_TRY(fl_client_open(&fl->client, &endpoint, true, &fl->err));
	FL_TRY(fl_client_find_rank(&fl->client, &fl->next.rank, &fl->next.size, &fl->err));
	if (fl->next.rank >= fl->next.size || fl->next.size > FL_GROUP_SIZE_MAX)
		return fl_fail(&fl->err, FL_EUSAGE,
			       "rank %" PRIu32 " of size %" PRIu32 " is out of range",
			       fl->next.rank, fl->next.size);
	return FL_OK;
}

int flpipe_open(struct flpipe **fl, const struct flpipe_options *options)
{
	if (!(*fl = calloc(1, sizeof(**fl))))
		return FLPIPE_ENOMEM;
	(*fl)->weight = -1;
	(*fl)->trim = FL_DEFAULT_TRIM;
	(*fl)->open_code = open_client(*fl, options ? options : &(struct flpipe_options){ 0 });
	return (int)(*fl)->open_code;
}

void flpipe_close(struct flpipe *fl)
{
	if (fl)
		fl_client_close(&fl->client);
	free(fl);
}

const char *flpipe_error(const struct flpipe *fl)
{
	return fl ? fl->err.message : "out of memory";
}

int flpipe_rank(const struct flpipe *fl)
{
	return fl && fl->open_code == FL_OK ? (int)fl->next.rank : -1;
}

int flpipe_size(const struct flpipe *fl)
{
	return fl && fl->open_code == FL_OK ? (int)fl->next.size : -1;
}

const char *flpipe_version(void)
{
	return FL_VERSION;
}

void flpipe_set_seq(struct flpipe *fl, uint64_t seq)
{
	fl->next.has_seq = true;
	fl->next.seq = seq;
}

void flpipe_set_weight(struct flpipe *fl, double weight)
{
	fl->weight = weight;
}

void flpipe_set_trim(struct flpipe *fl, double share)
{
	fl->trim = share;
}

void flpipe_set_quorum(struct flpipe *fl, int quorum, double grace)
{
	fl->quorum = quorum;
	fl->grace = grace;
}

int flpipe_was_late(const struct flpipe *fl)
{
	return fl->receipt.is_late;
}

struct buffer {
	struct fl_sink sink;
	size_t size; /* The size of the caller's buffer. */
	size_t *sizes; /* Only for allgatherv, whose buffer is allocated here. */
};

static enum fl_code begin_in_place(struct fl_sink *sink, const struct fl_head *head,
				   struct fl_error *err)
{
	const size_t size = FL_OWNER(sink, struct buffer, sink)->size;

	if (head->length == size)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "the result has %" PRIu64 " bytes, but the buffer %zu",
		       head->length, size);
}

static enum fl_code begin_allocated(struct fl_sink *sink, const struct fl_head *head,
				    struct fl_error *err)
{
	size_t *sizes = FL_OWNER(sink, struct buffer, sink)->sizes;

	free(sink->bytes);
	sink->bytes = head->length < PTRDIFF_MAX ? malloc(head->length + 1) : NULL;
	if (!sink->bytes)
		return fl_fail(err, OUT_OF_MEMORY, "no memory for a result of %" PRIu64 " bytes",
			       head->length);
	for (uint32_t rank = 0; sizes && rank < head->size; rank++)
		sizes[rank] = head->lengths[rank];
	return FL_OK;
}

static bool overlap(const void *a, size_t a_size, const void *b, size_t b_size)
{
	return a_size > 0 && b_size > 0 && (uintptr_t)a < (uintptr_t)b + b_size &&
	       (uintptr_t)b < (uintptr_t)a + a_size;
}

/* A transfer may start over, so a payload that overlaps the result is copied first. */
static int make_call(struct flpipe *fl, const struct fl_call *call, const void *in,
		     struct buffer *out)
{
	const size_t size = fl_call_payload(call);
	struct fl_payload payload = { .bytes = in };
	char *copy = NULL;

	if ((size > 0 && !in) || (out->size > 0 && !out->sink.bytes))
		return fl_fail(&fl->err, FL_EUSAGE, "a buffer is NULL");
	if (!call->skips_result && overlap(in, size, out->sink.bytes, out->size)) {
		if (!(copy = malloc(size)))
			return fl_fail(&fl->err, OUT_OF_MEMORY, "no memory to copy %zu bytes",
				       size);
		payload.bytes = memcpy(copy, in, size);
	}

	const enum fl_code code =
		fl_client_call(&fl->client, call, &payload, &out->sink, &fl->receipt, &fl->err);

	fl->next.continues = code == FL_EDATA && !call->has_seq;
	fl->next.seq += code == FL_OK && call->has_seq;
	free(copy);
	return (int)code;
}

static enum fl_code multiply(struct flpipe *fl, size_t count, size_t each, size_t *size)
{
	if (__builtin_mul_overflow(count, each, size) || *size > FL_PAYLOAD_MAX)
		return fl_fail(&fl->err, FL_EUSAGE, "%zu times %zu bytes is too much", count, each);
	return FL_OK;
}

int flpipe_allreduce(struct flpipe *fl, const void *in, void *out, size_t count,
		     enum flpipe_type type, enum flpipe_op op)
{
	struct buffer result = { .sink = { .begin = begin_in_place, .bytes = out } };
	struct fl_layout layout = { 0 };
	struct fl_call call = fl->next;

	FL_TRY(fl->open_code);
	if ((unsigned)type >= FL_COUNT(dtypes) || (unsigned)op >= FL_COUNT(rules))
		return fl_fail(&fl->err, FL_EUSAGE, "type %d or op %d is not known", (int)type,
			       (int)op);
	if (fl->quorum < 0 || !(fl->grace >= 0 && fl->grace < 1e12))
		return fl_fail(&fl->err, FL_EUSAGE, "the quorum or its grace is out of range");
	FL_TRY(multiply(fl, count, fl_dtype_size(dtypes[type]), &result.size));
	call.kind = FL_ALLREDUCE;
	call.length = result.size;
	call.layout = &layout;
	call.method = (struct fl_method){ .rule = fl_rule_named(rules[op]), .trim = fl->trim };
	call.has_weight = !(fl->weight < 0);
	call.weight = fl->weight;
	call.quorum = (uint32_t)fl->quorum;
	call.grace = fl->grace;

	int code = (int)fl_array_layout(&layout, dtypes[type], call.length, &fl->err);

	if (code == FLPIPE_OK)
		code = make_call(fl, &call, in, &result);
	fl_layout_free(&layout);
	return code;
}

int flpipe_broadcast(struct flpipe *fl, void *buffer, size_t size, int root)
{
	struct buffer result = { .sink = { .begin = begin_in_place, .bytes = buffer },
				 .size = size };
	struct fl_call call = fl->next;

	FL_TRY(fl->open_code);
	if (root < 0)
		return fl_fail(&fl->err, FL_EUSAGE, "the root is negative");
	call.kind = FL_BROADCAST;
	call.root = (uint32_t)root;
	call.length = size;
	call.is_fixed = true;
	call.skips_result = call.rank == call.root;
	return make_call(fl, &call, buffer, &result);
}

static struct fl_call allgather_call(const struct flpipe *fl, size_t size, bool is_fixed)
{
	struct fl_call call = fl->next;

	call.kind = FL_ALLGATHER;
	call.length = size;
	call.is_fixed = is_fixed;
	return call;
}

int flpipe_allgather(struct flpipe *fl, const void *in, size_t size, void *out)
{
	struct buffer result = { .sink = { .begin = begin_in_place, .bytes = out } };
	const struct fl_call call = allgather_call(fl, size, true);

	FL_TRY(fl->open_code);
	FL_TRY(multiply(fl, call.size, size, &result.size));
	return make_call(fl, &call, in, &result);
}

int flpipe_allgatherv(struct flpipe *fl, const void *in, size_t size, void **out, size_t *sizes)
{
	struct buffer result = { .sink = { .begin = begin_allocated, .needs_lengths = true },
				 .sizes = sizes };
	const struct fl_call call = allgather_call(fl, size, false);

	if (out)
		*out = NULL;
	FL_TRY(fl->open_code);
	if (!out)
		return fl_fail(&fl->err, FL_EUSAGE, "a buffer is NULL");

	const int code = make_call(fl, &call, in, &result);

	if (code == FLPIPE_OK)
		*out = result.sink.bytes;
	else
		free(result.sink.bytes);
	return code;
}

int flpipe_barrier(struct flpipe *fl)
{
	return flpipe_allgather(fl, NULL, 0, NULL);
}
