/* Matching a scanned model's tensors with those of another model, by name and through ties. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"

static struct fl_found_tensor *found_of(const struct fl_scan *scan, const struct fl_tensor *tensor)
{
	return &scan->found[tensor->added];
}

/* Two tensors compare equal if they are the same view of the same bytes. */
static int by_view(const void *a, const void *b, void *scan)
{
	const struct fl_tensor *tensors[] = { *(const struct fl_tensor *const *)a,
					      *(const struct fl_tensor *const *)b };
	const struct fl_found_tensor *x = found_of(scan, tensors[0]),
				     *y = found_of(scan, tensors[1]);
	const uint64_t keys[2][5] = {
		{ x->file, (uintptr_t)x->member, x->offset, tensors[0]->dtype, tensors[0]->rank },
		{ y->file, (uintptr_t)y->member, y->offset, tensors[1]->dtype, tensors[1]->rank },
	};
	const size_t size = tensors[0]->rank * sizeof(uint64_t);
	int order = memcmp(keys[0], keys[1], sizeof(keys[0]));

	if (order == 0)
		order = memcmp(tensors[0]->shape, tensors[1]->shape, size);
	return order ? order : memcmp(x->strides, y->strides, size);
}

/* Only a checkpoint can tie tensors, and all of its tensors have strides. */
void fl_scan_find_ties(struct fl_scan *scan)
{
	const struct fl_tensor **views = fl_alloc(scan->layout.count, sizeof(void *));
	size_t count = 0;

	for (size_t i = 0; i < scan->layout.count; i++)
		if (found_of(scan, &scan->layout.tensors[i])->strides &&
		    scan->layout.tensors[i].count)
			views[count++] = &scan->layout.tensors[i];
	qsort_r(views, count, sizeof(void *), by_view, scan);
	for (size_t i = 1; i < count; i++)
		if (by_view(&views[i - 1], &views[i], scan) == 0)
			found_of(scan, views[i])->storage = found_of(scan, views[i - 1])->storage;
	free(views);
}

/* When safetensors' save_model drops a tied name, its metadata give the name that it kept. */
static const struct fl_tensor *find_kept(const struct fl_model *model,
					 const struct fl_layout *layout, const char *dropped)
{
	const char *kept = fl_model_metadata(model, dropped);

	return kept ? fl_layout_find(layout, kept) : NULL;
}

static void find_through_ties(const struct fl_scan *scan, const struct fl_tensor **sources)
{
	const struct fl_model *like = scan->options->like;
	const struct fl_layout *own = &scan->layout, *wanted = fl_model_layout(like);
	const struct fl_tensor_place *places = like->shared->places;
	const struct fl_tensor **by_storage = fl_alloc(wanted->count, sizeof(void *));

	for (size_t i = 0; i < own->count; i++) {
		const struct fl_tensor *kept = find_kept(like, wanted, own->tensors[i].name);

		if (kept && !sources[kept - wanted->tensors])
			sources[kept - wanted->tensors] = &own->tensors[i];
	}
	for (size_t i = 0; i < wanted->count; i++) {
		if (!sources[i])
			sources[i] = find_kept(scan->model, own, wanted->tensors[i].name);
		if (sources[i])
			by_storage[places[i].storage] = sources[i];
	}
	for (size_t i = 0; i < wanted->count; i++)
		if (!sources[i])
			sources[i] = by_storage[places[i].storage];
	free(by_storage);
}

/* Compare two tensors, apart from what may differ: their float types and a free dimension. */
static enum fl_code compare(const struct fl_scan *scan, const struct fl_tensor *got,
			    struct fl_tensor wanted, struct fl_error *err)
{
	const struct fl_model_options *options = scan->options;
	const int dimension = options->free_dimension ? options->free_dimension(&wanted) : -1;
	uint64_t shape[FL_RANK_MAX];

	if (dimension >= 0 && got->rank == wanted.rank) {
		wanted.shape = memcpy(shape, wanted.shape, wanted.rank * sizeof(*shape));
		shape[dimension] = got->shape[dimension];
	}
	if (fl_dtype_is_float(got->dtype) && fl_dtype_is_float(wanted.dtype))
		wanted.dtype = got->dtype;
	return fl_tensor_compare(got, scan->model->name, &wanted, options->like->name, err);
}

/* Refuse a needed tensor that is missing or differs. One that is not needed becomes absent. */
static enum fl_code check_sources(const struct fl_scan *scan, const struct fl_tensor **sources,
				  struct fl_error *err)
{
	const struct fl_model *like = scan->options->like;
	const struct fl_layout *wanted = fl_model_layout(like);

	for (size_t i = 0; i < wanted->count; i++) {
		const struct fl_tensor *tensor = &wanted->tensors[i];
		const bool is_alike =
			sources[i] && compare(scan, sources[i], *tensor, err) == FL_OK;

		scan->model->is_inexact |= !is_alike || sources[i]->count != tensor->count;
		if (is_alike)
			continue;
		if (!fl_choice_takes(scan->options->needed, tensor->name) ||
		    like->shared->places[i].is_optional)
			sources[i] = NULL;
		else if (sources[i])
			return fl_failure(err);
		else
			return fl_layout_refuse_missing(&scan->layout, scan->model->name, wanted,
							like->name, tensor->name, err);
	}
	return FL_OK;
}

/* Refuse a needed tensor that `like` has under none of its tied names. */
static enum fl_code check_extras(const struct fl_scan *scan, const struct fl_tensor **sources,
				 struct fl_error *err)
{
	const struct fl_model *like = scan->options->like;
	bool *is_used = fl_alloc(scan->layout.count, sizeof(bool));
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < fl_model_layout(like)->count; i++)
		if (sources[i])
			is_used[found_of(scan, sources[i])->storage] = true;
	for (size_t i = 0; code == FL_OK && i < scan->layout.count; i++) {
		const struct fl_tensor *tensor = &scan->layout.tensors[i];
		const struct fl_found_tensor *found = found_of(scan, tensor);

		if (!is_used[found->storage] && !found->is_optional &&
		    fl_choice_takes(scan->options->needed, tensor->name))
			code = fl_fail(err, FL_EDATA, "%s: tensor %s is not in %s",
				       scan->model->name, tensor->name, like->name);
	}
	free(is_used);
	return code;
}

enum fl_code fl_scan_match(struct fl_scan *scan, const struct fl_tensor **sources,
			   struct fl_error *err)
{
	const struct fl_layout *own = &scan->layout, *wanted = fl_model_layout(scan->options->like);
	struct fl_model *model = scan->model;

	model->is_inexact = own->count != wanted->count;
	for (size_t i = 0; i < wanted->count; i++) {
		const char *name = wanted->tensors[i].name;

		sources[i] = i < own->count && fl_text_is(own->tensors[i].name, name) ?
				     &own->tensors[i] :
				     fl_layout_find(own, name);
		model->is_inexact |= !sources[i];
	}
	if (model->is_inexact)
		find_through_ties(scan, sources);
	if (check_sources(scan, sources, err) == FL_OK && check_extras(scan, sources, err) == FL_OK)
		return FL_OK;
	if (fl_is_shard_name(fl_path_name(model->name)))
		return fl_fail(err, FL_EDATA, "%s; name the folder, not its shards", err->message);
	return fl_failure(err);
}
