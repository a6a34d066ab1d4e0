#include "split/row_store.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/cells.h"

/* What stands before each row in the scratch file. */
struct row_prefix {
	uint32_t class, size;
};

/* A node of the tree. The name comes first, for fl_text_compare. */
struct class_node {
	const char *name;
	uint32_t class;
	char text[];
};

static enum fl_code check_name(const struct fl_raw_rows *rows, const char *column, bool is_id,
			       struct fl_error *err)
{
	const char *name = fl_buffer_text(&rows->value);

	if (!*name)
		return fl_fail(err, FL_EDATA, "the row has no value in the column %s", column);
	if (rows->header.size && !rows->is_quoted && fl_text_is(name, column))
		return fl_fail(err, FL_EDATA,
			       "this looks like another header; remove it, or quote \"%s\"", name);
	if (is_id && !rows->is_quoted && fl_cell_means_total(name))
		return fl_fail(err, FL_EDATA,
			       "\"%s\" looks like a row of totals; remove it, or quote the id",
			       name);
	if (!is_id && rows->value.size > FL_ID_MAX)
		return fl_fail(err, FL_EDATA, "the class %.20s... has %zu bytes; the limit is %d",
			       name, rows->value.size, FL_ID_MAX);
	return is_id ? fl_id_check(name, err) : FL_OK;
}

static void add_class(struct fl_row_store *store, const char *name)
{
	const size_t size = strlen(name) + 1;
	struct class_node *node = fl_alloc(1, sizeof(*node) + size);

	node->name = memcpy(node->text, name, size);
	node->class = (uint32_t)store->class_count;
	if (!tsearch(node, &store->by_name, fl_text_compare))
		fl_out_of_memory();
	store->classes = fl_grow(store->classes, &store->class_capacity, store->class_count + 1,
				 sizeof(*store->classes));
	store->classes[store->class_count++] = (struct fl_class){ node->name };
}

static enum fl_code add_row(struct fl_row_store *store, const struct fl_raw_rows *rows,
			    const char *column, bool is_id, struct fl_error *err)
{
	const char *name = fl_buffer_text(&rows->value);
	struct class_node *const *found = tfind(&name, &store->by_name, fl_text_compare);
	const struct row_prefix prefix = { found ? (*found)->class : (uint32_t)store->class_count,
					   (uint32_t)rows->row.size };

	if (!found) {
		if (column)
			FL_TRY(check_name(rows, column, is_id, err));
		if (store->class_count == FL_DEAL_CLIENTS_MAX)
			return fl_fail(err, FL_EDATA, "the column %s has more than %d values",
				       column, FL_DEAL_CLIENTS_MAX);
		add_class(store, name);
	}
	store->classes[prefix.class].rows++;
	store->row_count++;
	if (!fwrite_unlocked(&prefix, sizeof(prefix), 1, store->scratch) ||
	    !fwrite_unlocked(rows->row.data, prefix.size, 1, store->scratch))
		return fl_fail_errno(err, "scratch file");
	return FL_OK;
}

static enum fl_code read_table(struct fl_row_store *store, struct fl_raw_rows *rows,
			       const struct fl_raw_rows_options *table, bool are_ids,
			       struct fl_error *err)
{
	int fd;

	FL_TRY(fl_raw_rows_open(rows, table, err));
	if (fstat(rows->source.fd, &store->file) != 0)
		return fl_fail_errno(err, "%s", rows->source.name);
	fl_buffer_add(&store->head, rows->head.data, rows->head.size);
	FL_TRY(fl_scratch_file(&fd, err));
	if (!(store->scratch = fdopen(fd, "w+")))
		fl_out_of_memory();
	setvbuf(store->scratch, store->block, _IOFBF, sizeof(store->block));
	for (;;) {
		FL_TRY(fl_raw_rows_next(rows, err));
		if (!rows->row.size)
			break;
		FL_TRY(add_row(store, rows, table->column, are_ids, err));
	}
	if (!store->row_count)
		return fl_fail(err, FL_EDATA, "the table has no rows");
	return fseek(store->scratch, 0, SEEK_SET) == 0 ? FL_OK : fl_fail_errno(err, "scratch file");
}

enum fl_code fl_row_store_fill(struct fl_row_store *store, const struct fl_raw_rows_options *table,
			       bool are_ids, struct fl_error *err)
{
	struct fl_raw_rows rows;

	*store = (struct fl_row_store){ 0 };

	const enum fl_code code = read_table(store, &rows, table, are_ids, err);

	if (code == FL_EDATA)
		fl_error_prefix(err, "%s:%" PRIu64, rows.source.name, rows.source.place);
	fl_raw_rows_close(&rows);
	return code;
}

enum fl_code fl_row_store_next(struct fl_row_store *store, struct fl_buffer *row, size_t *class,
			       struct fl_error *err)
{
	struct row_prefix prefix;

	fl_buffer_resize(row, 0);
	if (!fread_unlocked(&prefix, sizeof(prefix), 1, store->scratch) ||
	    !fread_unlocked(fl_buffer_reserve(row, prefix.size), prefix.size, 1, store->scratch))
		return fl_fail_errno(err, "scratch file");
	fl_buffer_resize(row, prefix.size);
	*class = prefix.class;
	return FL_OK;
}

void fl_row_store_free(struct fl_row_store *store)
{
	if (store->scratch)
		fclose(store->scratch);
	tdestroy(store->by_name, free);
	free(store->classes);
	fl_buffer_free(&store->head);
}
