/* Python's pickles, as a graph of inert values. A global is only a name and a call only a record
 * of what would be called: nothing is imported or run. The graph may have cycles. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define FL_PICKLE_MAX ((size_t)64 << 20)
#define FL_PICKLE_DEPTH_MAX 200

enum fl_opcode {
	FL_PK_MARK = '(',
	FL_PK_EMPTY_TUPLE = ')',
	FL_PK_STOP = '.',
	FL_PK_POP = '0',
	FL_PK_POP_MARK = '1',
	FL_PK_BINBYTES = 'B',
	FL_PK_SHORT_BINBYTES = 'C',
	FL_PK_BINFLOAT = 'G',
	FL_PK_BININT = 'J',
	FL_PK_BININT1 = 'K',
	FL_PK_BININT2 = 'M',
	FL_PK_NONE = 'N',
	FL_PK_BINPERSID = 'Q',
	FL_PK_REDUCE = 'R',
	FL_PK_BINSTRING = 'T',
	FL_PK_SHORT_BINSTRING = 'U',
	FL_PK_BINUNICODE = 'X',
	FL_PK_EMPTY_LIST = ']',
	FL_PK_APPEND = 'a',
	FL_PK_BUILD = 'b',
	FL_PK_GLOBAL = 'c',
	FL_PK_APPENDS = 'e',
	FL_PK_BINGET = 'h',
	FL_PK_LONG_BINGET = 'j',
	FL_PK_BINPUT = 'q',
	FL_PK_LONG_BINPUT = 'r',
	FL_PK_SETITEM = 's',
	FL_PK_TUPLE = 't',
	FL_PK_SETITEMS = 'u',
	FL_PK_EMPTY_DICT = '}',
	FL_PK_PROTO = 0x80,
	FL_PK_NEWOBJ = 0x81,
	FL_PK_TUPLE1 = 0x85,
	FL_PK_TUPLE2 = 0x86,
	FL_PK_TUPLE3 = 0x87,
	FL_PK_NEWTRUE = 0x88,
	FL_PK_NEWFALSE = 0x89,
	FL_PK_LONG1 = 0x8a,
	FL_PK_LONG4 = 0x8b,
	FL_PK_SHORT_BINUNICODE = 0x8c,
	FL_PK_EMPTY_SET = 0x8f,
	FL_PK_ADDITEMS = 0x90,
	FL_PK_FROZENSET = 0x91,
	FL_PK_NEWOBJ_EX = 0x92,
	FL_PK_STACK_GLOBAL = 0x93,
	FL_PK_MEMOIZE = 0x94,
	FL_PK_FRAME = 0x95,
	FL_PK_BYTEARRAY8 = 0x96,
};

enum fl_py_kind {
	FL_PY_NONE,
	FL_PY_BOOL,
	FL_PY_INTEGER,
	FL_PY_FLOAT, /* `integer` holds its bits. */
	FL_PY_HUGE, /* An integer beyond 64 bits, as little-endian bytes. */
	FL_PY_STRING,
	FL_PY_BYTES,
	FL_PY_TUPLE,
	FL_PY_LIST,
	FL_PY_SET,
	FL_PY_DICT, /* Its items are keys and values in turn. */
	FL_PY_GLOBAL, /* Its items are two strings: the module and the name. */
	FL_PY_PERSISTENT, /* Its one item is the id of something outside the pickle. */
	FL_PY_OBJECT, /* The result of a call. The next enum names its items. */
};

/* An object's items. CONTENTS is the dict or list of what was set or appended. */
enum {
	FL_PY_CALLEE,
	FL_PY_ARGUMENTS,
	FL_PY_STATE,
	FL_PY_CONTENTS,
	FL_PY_OBJECT_SIZE
};

struct fl_py {
	uint8_t kind, depth;
	uint32_t size; /* Of the bytes or the items. */
	uint32_t mark; /* Starts as 0, and is for the caller's own use. */
	union {
		int64_t integer;
		const char *bytes; /* Within the pickle, and not NUL-terminated. */
		struct fl_py **items; /* No item is NULL. */
	};
};

/* A zeroed pickle may be freed. */
struct fl_pickle {
	struct fl_py *root;
	size_t size; /* The bytes parsed, including the STOP opcode. */
	bool is_cut_short; /* The parse failed only for want of more bytes. */
	struct fl_py **values;
	size_t count, capacity;
};

/* `bytes` must outlive the pickle, which needs freeing even after a failure. No file is named. */
enum fl_code fl_pickle_parse(struct fl_pickle *pickle, const char *bytes, size_t size,
			     struct fl_error *err) FL_MUST_USE;
void fl_pickle_free(struct fl_pickle *pickle);
/* A new value that the pickle owns. One of a kind with bytes gets a copy of `size` of them. */
struct fl_py *fl_pickle_make(struct fl_pickle *pickle, enum fl_py_kind kind, const void *bytes,
			     size_t size);
void fl_py_append(struct fl_py *container, struct fl_py *item);

/* These accept NULL, so that they chain. An item that is not there is NULL. */
static inline bool fl_py_is(const struct fl_py *value, enum fl_py_kind kind)
{
	return value && value->kind == kind;
}

struct fl_py *fl_py_item(const struct fl_py *value, size_t index);
bool fl_py_is_string(const struct fl_py *value, const char *text);
bool fl_py_is_global(const struct fl_py *value, const char *module, const char *name);
/* A dict's value for a key that is this string. */
struct fl_py *fl_py_get(const struct fl_py *dict, const char *key);
/* The arguments of a call to that global, or NULL if the value is anything else. */
struct fl_py *fl_py_call_to(const struct fl_py *value, const char *module, const char *name);
