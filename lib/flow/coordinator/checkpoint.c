#include "flow/coordinator/checkpoint.h"

#include <stdlib.h>

#include "audit/history.h"
#include "base/memory.h"
#include "collective/deliver.h"
#include "reduce/moments.h"

#define SAVED_BEST "%s/resume/best-%u"

char *fl_run_store_folder(const char *folder, const char *run)
{
	return fl_format("%s/.models/%s", folder, run);
}

char *fl_moments_path(const struct fl_store *store, uint32_t round)
{
	return fl_format("%s/moments-%s.safetensors", store->folder, round % 2 ? "odd" : "even");
}

static enum fl_code copy_moments(const char *from, const char *to, unsigned flags,
				 struct fl_error *err)
{
	struct fl_delivery *delivery;

	FL_TRY(fl_delivery_open(&delivery, from, flags, err));

	const enum fl_code code = fl_deliver(delivery, to, err);

	fl_delivery_close(delivery);
	return code;
}

enum fl_code fl_checkpoint_save(const struct fl_store *store, const char *folder,
				const struct fl_run_record *record, bool has_moments,
				struct fl_error *err)
{
	char *moments = fl_moments_path(store, record->done);
	char *saved = fl_format(FL_SAVED_MOMENTS, folder, record->done);
	char *best = fl_format(SAVED_BEST, folder, record->best_round);
	enum fl_code code = has_moments ? copy_moments(moments, saved, store->flags, err) : FL_OK;

	if (code == FL_OK && *record->best.label.text)
		code = fl_store_export(store, &record->best.label, best, err);
	free(moments);
	free(saved);
	free(best);
	return code;
}

enum fl_code fl_checkpoint_find_model(const struct fl_store *store, const char *folder,
				      const struct fl_label *model, uint32_t round,
				      struct fl_error *err)
{
	char *stems[] = { fl_format("%s/last", folder), fl_format("%s/best", folder),
			  fl_format(FL_SAVED_ROUND, folder, round),
			  fl_format(SAVED_BEST, folder, round) };
	enum fl_code code = FL_NO;

	for (size_t i = 0; i < FL_COUNT(stems); i++) {
		char *path = fl_format("%s%s", stems[i], fl_label_extension(model));

		if (code == FL_NO)
			code = fl_store_copy_in(store, path, model, err);
		if (code == FL_ENOINPUT || code == FL_EDATA)
			code = FL_NO;
		free(path);
		free(stems[i]);
	}
	return code;
}

enum fl_code fl_checkpoint_find_moments(const struct fl_store *store, const struct fl_store *other,
					const char *folder, const struct fl_run_record *record,
					struct fl_error *err)
{
	char *paths[] = { fl_moments_path(store, record->done),
			  fl_moments_path(other, record->done),
			  fl_format(FL_SAVED_MOMENTS, folder, record->done) };
	enum fl_code code = FL_NO;

	for (size_t i = 0; i < FL_COUNT(paths) && code == FL_NO; i++)
		if (fl_moments_are_for(paths[i], fl_label_checksum(&record->model.label),
				       record->done))
			code = i ? copy_moments(paths[i], paths[0], store->flags, err) : FL_OK;
	for (size_t i = 0; i < FL_COUNT(paths); i++)
		free(paths[i]);
	return code;
}
