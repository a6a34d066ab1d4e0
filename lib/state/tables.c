#include "state/tables.h"

void fl_tables_free(struct fl_tables *tables)
{
	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		fl_array_free(&tables->columns[i]);
	fl_buffer_free(&tables->deferred);
	fl_buffer_free(&tables->scratch);
	tables->failure.code = FL_OK;
	tables->failure_offset = 0;
}

void fl_tables_check_ahead(struct fl_tables *tables, enum fl_column_name name)
{
	pthread_mutex_lock(&tables->checking);
	fl_array_check_ahead(&tables->columns[name]);
	pthread_mutex_unlock(&tables->checking);
}

enum fl_code fl_tables_check(const struct fl_tables *tables, const struct fl_log *log,
			     struct fl_error *err)
{
	if (!tables->failure.code)
		return FL_OK;
	*err = tables->failure;
	return tables->failure_offset ? fl_log_fail_at(log, tables->failure_offset, err) :
					err->code;
}
