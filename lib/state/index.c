/* The file is a header, the checksums of all pages, and the columns. Each column is followed by
 * a hole, so that the log's tail can add rows to the private mapping without moving it. */
#include "state/index.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "state/history.h"
#include "state/replay.h"

/* Raise this with any change to the columns or the replay. It also tells byte orders apart. */
#define INDEX_MAGIC 0x0006786469706c66

struct header {
	uint64_t magic;
	struct fl_mark mark;
	uint64_t sizes[FL_COLUMN_COUNT];
	uint64_t checksum;
};

struct plan {
	size_t first_page[FL_COLUMN_COUNT + 1]; /* Each column's first index in the checksums. */
	size_t offsets[FL_COLUMN_COUNT + 1];
};

static struct plan plan_file(const struct header *header)
{
	struct plan plan = { 0 };

	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		plan.first_page[i + 1] = plan.first_page[i] + fl_page_count(header->sizes[i]);
	plan.offsets[0] =
		FL_PAGE * fl_page_count(sizeof(*header) +
					plan.first_page[FL_COLUMN_COUNT] * sizeof(uint64_t));
	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		plan.offsets[i + 1] =
			plan.offsets[i] +
			FL_PAGE * fl_page_count(header->sizes[i] + header->sizes[i] / 16);
	return plan;
}

static uint64_t header_checksum(const struct header *header)
{
	return fl_checksum(header, offsetof(struct header, checksum), 0);
}

/* The seed makes a page's checksum valid only at its own position in this very index. */
static uint64_t column_seed(const struct header *header, const struct plan *plan, size_t column)
{
	return header->checksum + plan->first_page[column];
}

static void repair_from_log(void *context)
{
	struct fl_index *index = context;
	struct fl_tables rebuilt, *tables = index->tables;
	struct fl_error error;

	error.code = fl_replay_until(&rebuilt, index->log, index->mark.offset, &error);
	pthread_mutex_lock(&tables->checking);
	for (size_t i = 0; i < FL_COLUMN_COUNT && !error.code; i++)
		if (tables->columns[i].is_checked &&
		    tables->columns[i].stored != rebuilt.columns[i].size)
			fl_error_set(&error, FL_EDATA, "%s.idx does not fit its log; remove it",
				     index->log->path);
	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		fl_array_repair(&tables->columns[i], error.code ? NULL : &rebuilt.columns[i]);
	pthread_mutex_unlock(&tables->checking);
	if (error.code && !tables->failure.code)
		tables->failure = error;
	index->saved = 0;
	fl_tables_free(&rebuilt);
}

static bool read_header(int fd, const struct fl_log *log, struct header *header)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       pread(fd, header, sizeof(*header), 0) == sizeof(*header) &&
	       header->magic == INDEX_MAGIC && header->checksum == header_checksum(header) &&
	       (uint64_t)status.st_size == plan_file(header).offsets[FL_COLUMN_COUNT] &&
	       fl_log_has_mark(log, header->mark);
}

static void point_columns(struct fl_index *index, const struct header *header,
			  const struct plan *plan)
{
	const uint64_t *checksums = (const uint64_t *)((struct header *)index->map + 1);

	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		index->tables->columns[i] = (struct fl_array){
			.data = (char *)index->map + plan->offsets[i],
			.size = header->sizes[i],
			.capacity = plan->offsets[i + 1] - plan->offsets[i],
			.is_mapped = true,
			.stored = header->sizes[i],
			.is_checked = fl_alloc(fl_page_count(header->sizes[i]), sizeof(bool)),
			.checksums = checksums + plan->first_page[i],
			.seed = column_seed(header, plan, i),
			.repair = repair_from_log,
			.owner = index,
		};
}

/* The holes are mapped as plain memory: to touch one in a full tmpfs would raise SIGBUS. */
static void *map_file(int fd, const struct header *header, const struct plan *plan)
{
	const size_t size = plan->offsets[FL_COLUMN_COUNT], page = (size_t)getpagesize();
	char *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	for (size_t i = 0; map != MAP_FAILED && i < FL_COLUMN_COUNT; i++) {
		const size_t start = (plan->offsets[i] + header->sizes[i] + page - 1) / page * page;
		const size_t end = plan->offsets[i + 1] / page * page;

		if (start < end &&
		    mmap(map + start, end - start, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
			munmap(map, size);
			return MAP_FAILED;
		}
	}
	return map;
}

bool fl_index_map(struct fl_index *index, const struct fl_log *log, struct fl_tables *tables)
{
	char *path = fl_format("%s.idx", log->path);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct header header;

	*index = (struct fl_index){ 0 };
	if (fd >= 0 && read_header(fd, log, &header)) {
		const struct plan plan = plan_file(&header);
		const size_t size = plan.offsets[FL_COLUMN_COUNT];
		void *map = map_file(fd, &header, &plan);

		if (map != MAP_FAILED) {
			*index = (struct fl_index){
				map, size, fd, log, tables, header.mark, header.mark.offset
			};
			point_columns(index, &header, &plan);
		}
	}
	if (!index->map)
		fl_close(&fd);
	free(path);
	return index->map != NULL;
}

#define LARGE_PIECE ((size_t)2 << 20)
#define SMALL_PIECE ((size_t)128 << 10)

struct writing {
	const struct fl_index *old;
	struct fl_output *output;
	bool is_last_use;
	struct header header;
	struct plan plan;
	uint64_t *checksums;
	char *piece;
};

/* A page that was never checked was never changed either. */
static bool is_untouched(const struct fl_array *column, size_t page)
{
	return column->is_checked && page < column->stored / FL_PAGE && !column->is_checked[page];
}

/* Untouched pages are copied from the old file with their old checksums, reseeded. They stay out of
 * the mapping's memory, and any damage in them can still be detected. */
static enum fl_code write_piece(struct writing *writing, const struct fl_array *column, size_t name,
				size_t offset, size_t size, struct fl_error *err)
{
	const struct fl_output *output = writing->output;
	const uint64_t seed = column_seed(&writing->header, &writing->plan, name);
	uint64_t *checksums = writing->checksums + writing->plan.first_page[name];
	const char *data = column->data + offset;

	if (column->is_checked) {
		FL_TRY(fl_pread_all(writing->old->fd, output->name, writing->piece, size,
				    (uint64_t)(data - (char *)writing->old->map), err));
		data = writing->piece;
	}
	for (size_t at = offset; at < offset + size; at += FL_PAGE) {
		const size_t page = at / FL_PAGE;

		if (is_untouched(column, page)) {
			checksums[page] =
				column->checksums[page] ^ (column->seed + page) ^ (seed + page);
			continue;
		}
		checksums[page] = fl_page_checksum(column->data, column->size, page, seed);
		if (column->is_checked)
			memcpy(writing->piece + (at - offset), column->data + at,
			       FL_MIN(FL_PAGE, column->size - at));
	}
	return fl_pwrite_all(output->fd, output->name, data, size,
			     writing->plan.offsets[name] + offset, err);
}

/* The kernel caches a file in pieces as large as its writes, and maps a piece at a time. Large
 * pieces make a column cheap to scan; small ones keep a few look-ups from mapping all of it. */
static enum fl_code write_column(struct writing *writing, struct fl_array *column, size_t name,
				 struct fl_error *err)
{
	const bool is_probed = name == FL_ENTRIES || name == FL_CLIENT_ENTRIES || name == FL_SLOTS;
	const size_t piece = is_probed ? SMALL_PIECE : LARGE_PIECE;

	if (column->is_checked && column->stored % FL_PAGE) /* Its last page may have new rows. */
		fl_array_check(column, column->stored - 1, 1);
	for (size_t offset = 0, size; offset < column->size; offset += size) {
		size = FL_MIN(column->size - offset,
			      piece - (writing->plan.offsets[name] + offset) % piece);
		FL_TRY(write_piece(writing, column, name, offset, size, err));
		/* Start a little earlier, to include the page that the last piece ended in. */
		if (writing->is_last_use && !column->is_mapped && offset >= SMALL_PIECE)
			fl_discard_pages(column->data + offset - SMALL_PIECE, SMALL_PIECE + size);
	}
	return FL_OK;
}

static enum fl_code write_tables(const struct fl_index *index, struct fl_output *output,
				 struct fl_mark mark, struct fl_tables *tables, bool is_last_use,
				 struct fl_error *err)
{
	struct writing writing = { index, output, is_last_use, { INDEX_MAGIC, mark } };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		writing.header.sizes[i] = tables->columns[i].size;
	writing.header.checksum = header_checksum(&writing.header);
	writing.plan = plan_file(&writing.header);

	const size_t *offsets = writing.plan.offsets;
	struct header *front = fl_alloc(offsets[0], 1);

	*front = writing.header;
	writing.checksums = (uint64_t *)(front + 1);
	writing.piece = fl_resize(NULL, LARGE_PIECE, 1);
	for (size_t i = 0; i < FL_COLUMN_COUNT && code == FL_OK; i++)
		code = write_column(&writing, &tables->columns[i], i, err);
	if (code == FL_OK)
		code = fl_pwrite_all(output->fd, output->name, front, offsets[0], 0, err);
	if (code == FL_OK && ftruncate(output->fd, (off_t)offsets[FL_COLUMN_COUNT]) != 0)
		code = fl_fail_errno(err, "%s", output->name);
	free(writing.piece);
	free(front);
	return code;
}

/* Writing the index costs about as much as 20 replays of a log tail of 1/512 of its size. */
static bool is_far_behind(const struct fl_index *index, const struct fl_log *log,
			  const struct fl_tables *tables)
{
	size_t size = 0;

	for (size_t i = 0; i < FL_COLUMN_COUNT; i++)
		size += tables->columns[i].size;
	return log->end.offset - index->saved > (index->saved ? FL_MAX(size / 512, 64 << 10) : 0);
}

/* An output writes through links and into devices, which a cache must never do. */
static bool is_replaceable(const char *path)
{
	struct stat status;

	return lstat(path, &status) != 0 || S_ISREG(status.st_mode);
}

void fl_index_refresh(struct fl_index *index, const struct fl_log *log, struct fl_tables *tables,
		      bool is_last_use)
{
	const unsigned flags = FL_OUTPUT_NO_SYNC | FL_OUTPUT_NO_WAIT | FL_OUTPUT_PRIVATE;
	struct fl_output output = { 0 };
	struct fl_error ignored;

	if (!is_far_behind(index, log, tables))
		return;

	char *path = fl_format("%s.idx", log->path);

	/* If an erasure has replaced the log, our tables would bring the client back. */
	if (is_replaceable(path) && fl_output_open(&output, path, flags, &ignored) == FL_OK &&
	    fl_path_refers_to(log->path, log->fd)) {
		fl_copy_mode(log->fd, output.fd); /* The index reveals as much as the log does. */
		fl_history_catch_up(tables);
		if (write_tables(index, &output, log->end, tables, is_last_use, &ignored) ==
			    FL_OK &&
		    !tables->failure.code && fl_output_commit(&output, &ignored) == FL_OK)
			index->saved = log->end.offset;
	}
	fl_output_close(&output);
	free(path);
}

enum fl_code fl_index_guard(const char *path, struct fl_output *guard, struct fl_error *err)
{
	char *index = fl_format("%s.idx", path);
	const enum fl_code code = is_replaceable(index) ?
					  fl_output_open(guard, index, FL_OUTPUT_PRIVATE, err) :
					  FL_OK;

	free(index);
	return code;
}

void fl_index_close(struct fl_index *index)
{
	if (index->map) {
		munmap(index->map, index->map_size);
		fl_close(&index->fd);
	}
	*index = (struct fl_index){ 0 };
}
