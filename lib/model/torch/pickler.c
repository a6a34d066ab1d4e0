#include "model/torch/pickler.h"

#include "base/text.h"
#include "model/bytes.h"

static void add_counted(struct fl_buffer *pickle, enum fl_opcode opcode, size_t count_size,
			const void *bytes, size_t size)
{
	fl_buffer_add_byte(pickle, (int)opcode);
	fl_add_le(pickle, size, count_size);
	fl_buffer_add(pickle, bytes, size);
}

void fl_pickle_add_integer(struct fl_buffer *pickle, int64_t value)
{
	const bool is_byte = value == (uint8_t)value;

	if (value != (int32_t)value) {
		add_counted(pickle, FL_PK_LONG1, 1, &value, sizeof(value));
		return;
	}
	fl_buffer_add_byte(pickle, is_byte ? FL_PK_BININT1 : FL_PK_BININT);
	fl_add_le(pickle, (uint64_t)value, is_byte ? 1 : 4);
}

void fl_pickle_add_string(struct fl_buffer *pickle, const char *text)
{
	add_counted(pickle, FL_PK_BINUNICODE, 4, text, strlen(text));
}

void fl_pickle_add_global(struct fl_buffer *pickle, const char *module, const char *name)
{
	fl_buffer_printf(pickle, "%c%s\n%s\n", FL_PK_GLOBAL, module, name);
}

static void add_latin1(struct fl_buffer *pickle, const struct fl_py *value)
{
	struct fl_buffer text = { 0 };

	for (size_t i = 0; i < value->size; i++)
		fl_utf8_add(&text, (unsigned char)value->bytes[i]);
	add_counted(pickle, FL_PK_BINUNICODE, 4, text.data, text.size);
	fl_buffer_free(&text);
}

void fl_pickle_add_scalar(struct fl_buffer *pickle, const struct fl_py *value)
{
	switch (value->kind) {
	case FL_PY_BOOL:
		fl_buffer_add_byte(pickle, value->integer ? FL_PK_NEWTRUE : FL_PK_NEWFALSE);
		break;
	case FL_PY_INTEGER:
		fl_pickle_add_integer(pickle, value->integer);
		break;
	case FL_PY_FLOAT:
		fl_buffer_add_byte(pickle, FL_PK_BINFLOAT);
		fl_add_le(pickle, __builtin_bswap64((uint64_t)value->integer), 8);
		break;
	case FL_PY_HUGE:
		add_counted(pickle, value->size > UINT8_MAX ? FL_PK_LONG4 : FL_PK_LONG1,
			    value->size > UINT8_MAX ? 4 : 1, value->bytes, value->size);
		break;
	case FL_PY_STRING:
		if (fl_utf8_valid(value->bytes, value->size))
			add_counted(pickle, FL_PK_BINUNICODE, 4, value->bytes, value->size);
		else /* A Python 2 str, which may hold any bytes. */
			add_latin1(pickle, value);
		break;
	case FL_PY_BYTES:
		fl_pickle_add_global(pickle, "_codecs", "encode");
		add_latin1(pickle, value);
		fl_pickle_add_string(pickle, "latin1");
		fl_buffer_add_byte(pickle, FL_PK_TUPLE2);
		fl_buffer_add_byte(pickle, FL_PK_REDUCE);
		break;
	default:
		fl_buffer_add_byte(pickle, FL_PK_NONE);
	}
}
