#include "model/torch/pickle.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/bytes.h"

#define VALUES_MAX ((size_t)4 << 20)
#define ITEMS_MAX (2 * VALUES_MAX)
#define STACK_MAX ((size_t)1 << 18)

struct machine {
	struct fl_pickle *pickle;
	const char *at, *end;
	struct fl_py **stack, **memo; /* A mark is NULL on the stack. */
	size_t height, stack_capacity, memo_count, memo_capacity, item_count;
	struct fl_py *none;
	/* The first error. The current step ends harmlessly, then parsing stops. */
	const char *fault;
};

struct fl_py *fl_py_item(const struct fl_py *value, size_t index)
{
	return value && value->kind >= FL_PY_TUPLE && index < value->size ? value->items[index] :
									    NULL;
}

bool fl_py_is_string(const struct fl_py *value, const char *text)
{
	return fl_py_is(value, FL_PY_STRING) && value->size == strlen(text) &&
	       memcmp(value->bytes, text, value->size) == 0;
}

bool fl_py_is_global(const struct fl_py *value, const char *module, const char *name)
{
	return fl_py_is(value, FL_PY_GLOBAL) && fl_py_is_string(fl_py_item(value, 0), module) &&
	       fl_py_is_string(fl_py_item(value, 1), name);
}

struct fl_py *fl_py_get(const struct fl_py *dict, const char *key)
{
	for (size_t i = 0; fl_py_is(dict, FL_PY_DICT) && i < dict->size; i += 2)
		if (fl_py_is_string(dict->items[i], key))
			return dict->items[i + 1];
	return NULL;
}

struct fl_py *fl_py_call_to(const struct fl_py *value, const char *module, const char *name)
{
	struct fl_py *arguments = fl_py_item(value, FL_PY_ARGUMENTS);
	const bool is_call = fl_py_is(value, FL_PY_OBJECT) && fl_py_is(arguments, FL_PY_TUPLE) &&
			     fl_py_is_global(fl_py_item(value, FL_PY_CALLEE), module, name);

	return is_call ? arguments : NULL;
}

static void fail(struct machine *machine, const char *fault)
{
	if (!machine->fault)
		machine->fault = fault;
}

static const char *take(struct machine *machine, uint64_t size)
{
	if (size <= (size_t)(machine->end - machine->at)) {
		machine->at += size;
		return machine->at - size;
	}
	machine->pickle->is_cut_short = !machine->fault;
	fail(machine, "it is cut short");
	return NULL;
}

static uint64_t take_number(struct machine *machine, size_t size)
{
	const char *bytes = take(machine, size);

	return bytes ? fl_get_le(bytes, size) : 0;
}

struct fl_py *fl_pickle_make(struct fl_pickle *pickle, enum fl_py_kind kind, const void *bytes,
			     size_t size)
{
	struct fl_py *value = fl_alloc(1, sizeof(*value) + size);

	pickle->values =
		fl_grow(pickle->values, &pickle->capacity, pickle->count + 1, sizeof(void *));
	pickle->values[pickle->count++] = value;
	value->kind = (uint8_t)kind;
	value->size = (uint32_t)size;
	if (bytes)
		value->bytes = memcpy(value + 1, bytes, size);
	return value;
}

static struct fl_py *make(struct machine *machine, enum fl_py_kind kind)
{
	if (machine->pickle->count == VALUES_MAX)
		fail(machine, "it holds too many values");
	return fl_pickle_make(machine->pickle, kind, NULL, 0);
}

static void push(struct machine *machine, struct fl_py *value)
{
	if (machine->height == STACK_MAX)
		fail(machine, "it is nested too deeply, or has too long a tuple");
	machine->stack = fl_grow(machine->stack, &machine->stack_capacity, machine->height + 1,
				 sizeof(void *));
	machine->stack[machine->height++] = value;
}

static struct fl_py *pop(struct machine *machine)
{
	if (machine->height > 0 && machine->stack[machine->height - 1])
		return machine->stack[--machine->height];
	fail(machine, "a value is missing");
	return machine->none;
}

static struct fl_py *top(struct machine *machine)
{
	struct fl_py *value = pop(machine);

	push(machine, value);
	return value;
}

/* The items' room doubles whenever their number is a power of two. */
void fl_py_append(struct fl_py *container, struct fl_py *item)
{
	if ((container->size & (container->size - 1)) == 0)
		container->items = fl_resize(container->items, 2 * container->size, sizeof(void *));
	container->items[container->size++] = item;
}

static void add_item(struct machine *machine, struct fl_py *container, struct fl_py *item)
{
	fl_py_append(container, item);
	if (++machine->item_count > ITEMS_MAX)
		fail(machine, "it holds too many values");
	if (item->depth >= FL_PICKLE_DEPTH_MAX)
		fail(machine, "it is nested too deeply");
	else if (item->depth >= container->depth)
		container->depth = (uint8_t)(item->depth + 1);
}

/* Values popped from the stack, which stay where they were until the next push. */
struct run {
	struct fl_py **items;
	size_t count;
};

static struct run pop_run(struct machine *machine, size_t count)
{
	for (size_t i = 0; i < count; i++)
		pop(machine);
	return (struct run){ machine->stack + machine->height, machine->fault ? 0 : count };
}

static struct run pop_to_mark(struct machine *machine)
{
	const size_t height = machine->height;

	while (machine->height > 0)
		if (!machine->stack[--machine->height])
			return (struct run){ machine->stack + machine->height + 1,
					     height - machine->height - 1 };
	fail(machine, "a mark is missing");
	return (struct run){ 0 };
}

static struct fl_py *collect(struct machine *machine, enum fl_py_kind kind, struct run run)
{
	struct fl_py *container = make(machine, kind);

	for (size_t i = 0; i < run.count; i++)
		add_item(machine, container, run.items[i]);
	return container;
}

/* Add the run's values to the container on top of the stack, or to an object's contents. */
static void extend(struct machine *machine, enum fl_py_kind kind, struct run run)
{
	struct fl_py *container = top(machine);

	if (container->kind == FL_PY_OBJECT) {
		if (container->items[FL_PY_CONTENTS] == machine->none)
			container->items[FL_PY_CONTENTS] = make(machine, kind);
		container = container->items[FL_PY_CONTENTS];
	}
	if (container->kind != kind || (kind == FL_PY_DICT && run.count % 2))
		fail(machine, "items are added to what cannot take them");
	for (size_t i = 0; !machine->fault && i < run.count; i++)
		add_item(machine, container, run.items[i]);
}

static struct fl_py *take_bytes(struct machine *machine, enum fl_py_kind kind, uint64_t size)
{
	struct fl_py *value = make(machine, kind);

	value->bytes = take(machine, size);
	value->size = value->bytes ? (uint32_t)size : 0;
	return value;
}

static struct fl_py *take_line(struct machine *machine)
{
	const char *end = memchr(machine->at, '\n', (size_t)(machine->end - machine->at));
	struct fl_py *line = take_bytes(machine, FL_PY_STRING,
					(size_t)((end ? end : machine->end) - machine->at));

	take(machine, 1);
	return line;
}

static void push_counted(struct machine *machine, enum fl_py_kind kind, size_t count_size)
{
	push(machine, take_bytes(machine, kind, take_number(machine, count_size)));
}

static void push_number(struct machine *machine, enum fl_py_kind kind, uint64_t bits)
{
	struct fl_py *value = make(machine, kind);

	value->integer = (int64_t)bits;
	push(machine, value);
}

static void push_signed(struct machine *machine, uint64_t size)
{
	const uint64_t sign = size > 0 && size <= 8 ? (uint64_t)1 << (8 * size - 1) : 0;

	if (size > 8)
		push(machine, take_bytes(machine, FL_PY_HUGE, size));
	else
		push_number(machine, FL_PY_INTEGER, (take_number(machine, size) ^ sign) - sign);
}

static void push_global(struct machine *machine)
{
	struct fl_py *global = collect(machine, FL_PY_GLOBAL, pop_run(machine, 2));

	if (!fl_py_is(fl_py_item(global, 0), FL_PY_STRING) ||
	    !fl_py_is(fl_py_item(global, 1), FL_PY_STRING))
		fail(machine, "a global has no name");
	push(machine, global);
}

static void push_object(struct machine *machine)
{
	push(machine, machine->none);
	push(machine, machine->none);
	push(machine, collect(machine, FL_PY_OBJECT, pop_run(machine, FL_PY_OBJECT_SIZE)));
}

static void build(struct machine *machine)
{
	struct fl_py *state = pop(machine), *object = top(machine);

	if (object->kind == FL_PY_OBJECT)
		object->items[FL_PY_STATE] = state;
	else
		fail(machine, "a state is set on what is no object");
}

/* Python numbers memo slots in order, but Python 2 starts at 1, so a gap of one is allowed. */
static void memo_put(struct machine *machine, uint64_t slot)
{
	if (slot > machine->memo_count + 1 || slot > VALUES_MAX) {
		fail(machine, "its memo is out of order");
		return;
	}
	machine->memo = fl_grow(machine->memo, &machine->memo_capacity, slot + 1, sizeof(void *));
	while (machine->memo_count <= slot)
		machine->memo[machine->memo_count++] = NULL;
	machine->memo[slot] = top(machine);
}

static void memo_get(struct machine *machine, uint64_t slot)
{
	if (slot < machine->memo_count && machine->memo[slot])
		push(machine, machine->memo[slot]);
	else
		fail(machine, "it recalls a value that it never stored");
}

/* Each of the next three functions returns whether it handled the opcode. */
static bool step_scalar(struct machine *machine, unsigned opcode)
{
	switch (opcode) {
	case FL_PK_NONE:
		push(machine, machine->none);
		return true;
	case FL_PK_NEWTRUE:
	case FL_PK_NEWFALSE:
		push_number(machine, FL_PY_BOOL, opcode == FL_PK_NEWTRUE);
		return true;
	case FL_PK_BININT1:
	case FL_PK_BININT2:
		push_number(machine, FL_PY_INTEGER,
			    take_number(machine, opcode == FL_PK_BININT1 ? 1 : 2));
		return true;
	case FL_PK_BININT:
		push_signed(machine, 4);
		return true;
	case FL_PK_LONG1:
	case FL_PK_LONG4:
		push_signed(machine, take_number(machine, opcode == FL_PK_LONG1 ? 1 : 4));
		return true;
	case FL_PK_BINFLOAT:
		push_number(machine, FL_PY_FLOAT, __builtin_bswap64(take_number(machine, 8)));
		return true;
	case FL_PK_SHORT_BINUNICODE:
	case FL_PK_SHORT_BINSTRING:
		push_counted(machine, FL_PY_STRING, 1);
		return true;
	case FL_PK_BINUNICODE:
	case FL_PK_BINSTRING:
		push_counted(machine, FL_PY_STRING, 4);
		return true;
	case FL_PK_SHORT_BINBYTES:
	case FL_PK_BINBYTES:
		push_counted(machine, FL_PY_BYTES, opcode == FL_PK_BINBYTES ? 4 : 1);
		return true;
	case FL_PK_BYTEARRAY8:
		push_counted(machine, FL_PY_BYTES, 8);
		return true;
	default:
		return false;
	}
}

static bool step_container(struct machine *machine, unsigned opcode)
{
	switch (opcode) {
	case FL_PK_EMPTY_TUPLE:
		push(machine, make(machine, FL_PY_TUPLE));
		return true;
	case FL_PK_EMPTY_LIST:
		push(machine, make(machine, FL_PY_LIST));
		return true;
	case FL_PK_EMPTY_SET:
		push(machine, make(machine, FL_PY_SET));
		return true;
	case FL_PK_EMPTY_DICT:
		push(machine, make(machine, FL_PY_DICT));
		return true;
	case FL_PK_TUPLE1:
	case FL_PK_TUPLE2:
	case FL_PK_TUPLE3:
		push(machine,
		     collect(machine, FL_PY_TUPLE, pop_run(machine, opcode - FL_PK_TUPLE1 + 1)));
		return true;
	case FL_PK_TUPLE:
	case FL_PK_FROZENSET:
		push(machine, collect(machine, opcode == FL_PK_TUPLE ? FL_PY_TUPLE : FL_PY_SET,
				      pop_to_mark(machine)));
		return true;
	case FL_PK_APPEND:
		extend(machine, FL_PY_LIST, pop_run(machine, 1));
		return true;
	case FL_PK_APPENDS:
		extend(machine, FL_PY_LIST, pop_to_mark(machine));
		return true;
	case FL_PK_ADDITEMS:
		extend(machine, FL_PY_SET, pop_to_mark(machine));
		return true;
	case FL_PK_SETITEM:
		extend(machine, FL_PY_DICT, pop_run(machine, 2));
		return true;
	case FL_PK_SETITEMS:
		extend(machine, FL_PY_DICT, pop_to_mark(machine));
		return true;
	default:
		return false;
	}
}

static bool step_object(struct machine *machine, unsigned opcode)
{
	switch (opcode) {
	case FL_PK_GLOBAL:
		push(machine, take_line(machine));
		push(machine, take_line(machine));
		/* fall through */
	case FL_PK_STACK_GLOBAL:
		push_global(machine);
		return true;
	case FL_PK_NEWOBJ_EX:
		pop(machine); /* The keyword arguments. */
		/* fall through */
	case FL_PK_NEWOBJ:
	case FL_PK_REDUCE:
		push_object(machine);
		return true;
	case FL_PK_BUILD:
		build(machine);
		return true;
	case FL_PK_BINPERSID:
		push(machine, collect(machine, FL_PY_PERSISTENT, pop_run(machine, 1)));
		return true;
	default:
		return false;
	}
}

static void step(struct machine *machine, unsigned opcode)
{
	switch (opcode) {
	case FL_PK_PROTO:
	case FL_PK_FRAME:
		take(machine, opcode == FL_PK_PROTO ? 1 : 8);
		break;
	case FL_PK_STOP:
		machine->pickle->root = pop(machine);
		break;
	case FL_PK_MARK:
		push(machine, NULL);
		break;
	case FL_PK_POP:
		pop(machine);
		break;
	case FL_PK_POP_MARK:
		pop_to_mark(machine);
		break;
	case FL_PK_MEMOIZE:
		memo_put(machine, machine->memo_count);
		break;
	case FL_PK_BINPUT:
	case FL_PK_LONG_BINPUT:
		memo_put(machine, take_number(machine, opcode == FL_PK_BINPUT ? 1 : 4));
		break;
	case FL_PK_BINGET:
	case FL_PK_LONG_BINGET:
		memo_get(machine, take_number(machine, opcode == FL_PK_BINGET ? 1 : 4));
		break;
	default:
		if (!step_scalar(machine, opcode) && !step_container(machine, opcode) &&
		    !step_object(machine, opcode))
			fail(machine, "an instruction is unknown, or older than protocol 2");
	}
}

enum fl_code fl_pickle_parse(struct fl_pickle *pickle, const char *bytes, size_t size,
			     struct fl_error *err)
{
	struct machine machine = { .pickle = pickle, .at = bytes, .end = bytes + size };

	*pickle = (struct fl_pickle){ 0 };
	machine.none = make(&machine, FL_PY_NONE);
	machine.stack = fl_grow(NULL, &machine.stack_capacity, 1, sizeof(void *));
	while (!machine.fault && !pickle->root)
		step(&machine, (unsigned)take_number(&machine, 1));
	free(machine.stack);
	free(machine.memo);
	pickle->size = (size_t)(machine.at - bytes);
	if (!machine.fault)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "its pickle is refused at byte %zu: %s", pickle->size,
		       machine.fault);
}

void fl_pickle_free(struct fl_pickle *pickle)
{
	for (size_t i = 0; i < pickle->count; i++) {
		if (pickle->values[i]->kind >= FL_PY_TUPLE)
			free(pickle->values[i]->items);
		free(pickle->values[i]);
	}
	free(pickle->values);
	*pickle = (struct fl_pickle){ 0 };
}
