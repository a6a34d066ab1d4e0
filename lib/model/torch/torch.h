/* What the parts of the PyTorch format share. */
#pragma once
#include "model/format.h"
#include "model/torch/checkpoint.h"

/* A checkpoint's pickle, and the bytes that it points into. A zeroed one may be freed. */
struct fl_torch_pickle {
	struct fl_pickle pickle;
	struct fl_buffer bytes;
};

/* torch.c. Unload it even after a failure. `zip` is empty for the legacy format. */
enum fl_code fl_torch_load(struct fl_torch_pickle *loaded, const struct fl_file *file,
			   const struct fl_zip *zip, struct fl_error *err) FL_MUST_USE;
void fl_torch_unload(struct fl_torch_pickle *loaded);

/* legacy.c: the format from before PyTorch 1.6, which is not a zip. */
bool fl_legacy_starts(const void *head, size_t size);
/* *end is where the pickle ends in the file. */
enum fl_code fl_legacy_load(struct fl_torch_pickle *loaded, const struct fl_file *file,
			    uint64_t *end, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_legacy_scan(struct fl_scan *scan, struct fl_error *err) FL_MUST_USE;

/* writer.c */
enum fl_code fl_torch_begin(struct fl_model_output *output, struct fl_error *err) FL_MUST_USE;
