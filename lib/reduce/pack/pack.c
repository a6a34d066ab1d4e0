#include "reduce/pack/pack.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/owner.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "reduce/convert.h"
#include "reduce/pack/lossless.h"
#include "reduce/pack/quantised.h"

/* Open lossless packs lie unpacked in one folder, since each folder's lock takes descriptors. */
static struct {
	pthread_mutex_t lock;
	struct fl_temporary_folder folder;
	size_t users, next;
} shared = { PTHREAD_MUTEX_INITIALIZER };

struct unpacked {
	struct fl_packed packed;
	char *path;
};

enum fl_code fl_pack(struct fl_model *update, struct fl_model *base,
		     const struct fl_packing *packing, const char *path, struct fl_error *err)
{
	struct fl_pack_writer writer = { { packing->bits, packing->deltas, .seed = packing->seed },
					 base };

	if (fl_is_stdout(path) && isatty(STDOUT_FILENO))
		return fl_fail(err, FL_EUSAGE,
			       "standard output: a terminal cannot show a pack; name a file");
	snprintf(writer.head.extension, sizeof(writer.head.extension), "%s",
		 fl_model_extension(update));

	enum fl_code code = fl_pack_writer_open(&writer, path, packing->flags, err);

	if (code == FL_OK)
		code = packing->bits ? fl_quantised_write(&writer, update, packing, err) :
				       fl_lossless_write(&writer, update, err);
	if (code == FL_OK)
		code = fl_pack_writer_commit(&writer, err);
	fl_pack_writer_close(&writer);
	return code;
}

static void remove_unpacked(struct fl_packed *packed)
{
	struct unpacked *unpacked = FL_OWNER(packed, struct unpacked, packed);
	struct fl_error ignored; /* What is left goes with the folder. */

	if (unpacked->path)
		(void)!fl_remove_tree(unpacked->path, &ignored);
	pthread_mutex_lock(&shared.lock);
	if (--shared.users == 0)
		fl_temporary_folder_close(&shared.folder);
	pthread_mutex_unlock(&shared.lock);
	free(unpacked->path);
	free(unpacked);
}

static enum fl_code choose_path(struct unpacked *unpacked, const char *extension,
				struct fl_error *err)
{
	enum fl_code code = FL_OK;

	pthread_mutex_lock(&shared.lock);
	shared.users++;
	if (!shared.folder.path)
		code = fl_temporary_folder_open(&shared.folder, "flpipe-unpacked.", err);
	if (code == FL_OK)
		unpacked->path =
			fl_format("%s/%zu%s", shared.folder.path, shared.next++, extension);
	else
		fl_temporary_folder_close(&shared.folder);
	pthread_mutex_unlock(&shared.lock);
	return code;
}

static enum fl_code open_lossless(struct fl_model **model, struct fl_pack_reader *reader,
				  struct fl_file *file, struct fl_model_options options,
				  struct fl_error *err)
{
	struct unpacked *unpacked = fl_alloc(1, sizeof(*unpacked));
	enum fl_code code = choose_path(unpacked, reader->head.extension, err);

	unpacked->packed.close = remove_unpacked;
	options.open_pack = NULL;
	if (code == FL_OK)
		code = fl_lossless_read(reader, unpacked->path, FL_OUTPUT_NO_SYNC, err);
	if (code == FL_OK && (code = fl_model_open(model, unpacked->path, &options, err)) != FL_OK)
		fl_rename_place(err, unpacked->path, file->name);
	if (code == FL_OK)
		fl_model_set_packed(*model, &unpacked->packed, file);
	else
		remove_unpacked(&unpacked->packed);
	return code;
}

/* Refuse the options under which a quantised pack cannot be read. */
static enum fl_code check_use(const struct fl_pack_reader *reader,
			      const struct fl_model_options *options, struct fl_error *err)
{
	if (options->free_dimension)
		return fl_fail(err, FL_EDATA,
			       "%s: it is quantised, and --op lora needs an adapter's own files",
			       reader->file->name);
	if (reader->head.deltas != options->deltas)
		return fl_fail(err, FL_EDATA, "%s: it was packed %s --deltas, and is read %s it",
			       reader->file->name, options->deltas ? "without" : "with",
			       options->deltas ? "with" : "without");
	return FL_OK;
}

enum fl_code fl_pack_open(struct fl_model **model, struct fl_file *file,
			  const struct fl_model_options *options, struct fl_error *err)
{
	struct fl_pack_reader reader = { file, options->base ? options->base :
							       (struct fl_model *)options->like };
	enum fl_code code = fl_pack_reader_open(&reader, err);

	if (code == FL_OK && !reader.head.bits)
		code = open_lossless(model, &reader, file, *options, err);
	else if (code == FL_OK && (code = check_use(&reader, options, err)) == FL_OK)
		code = fl_quantised_open(model, &reader, file, options, err);
	fl_pack_reader_close(&reader);
	return code;
}

static enum fl_code unpack_lossless(struct fl_pack_reader *reader, const char *output,
				    unsigned flags, struct fl_error *err)
{
	const char *extension = reader->head.extension;

	if (fl_text_is(extension, "/") && fl_is_stdout(output))
		return fl_fail(err, FL_EUSAGE, "standard output: a folder needs a name");
	if (fl_names_other_format(output, extension))
		return fl_fail(err, FL_EUSAGE, "%s: %s holds a model whose name should end in %s",
			       output, reader->file->name, extension);
	return fl_lossless_read(reader, output, flags, err);
}

static enum fl_code unpack_quantised(struct fl_pack_reader *reader, struct fl_file *file,
				     const char *output, unsigned flags, struct fl_error *err)
{
	/* The update may be partial, so no tensor is needed. */
	const struct fl_tensor_choice none = { .except = { { "*" }, 1 } };
	struct fl_model *model;

	FL_TRY(fl_quantised_open(&model, reader, file,
				 &(struct fl_model_options){ reader->base, .needed = &none }, err));

	const enum fl_code code = fl_model_merge(model, NULL, reader->base, output, flags, err);

	fl_model_close(model);
	return code;
}

enum fl_code fl_unpack(const char *path, struct fl_model *base, const char *output, unsigned flags,
		       struct fl_error *err)
{
	struct fl_file file;
	struct fl_pack_reader reader = { &file, base };
	enum fl_code code = fl_file_open(&file, path, err);

	if (code == FL_OK)
		code = fl_pack_reader_open(&reader, err);
	if (code == FL_OK)
		code = reader.head.bits ? unpack_quantised(&reader, &file, output, flags, err) :
					  unpack_lossless(&reader, output, flags, err);
	fl_pack_reader_close(&reader);
	fl_file_close(&file);
	return code;
}
