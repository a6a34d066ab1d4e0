/* Turning the well-known objects of a pickle into the plain values that they stand for. */
#pragma once
#include "model/torch/pickle.h"

/* Rewrite the values in place. Bytes, paths and NumPy's scalars become scalars, and NumPy's arrays
 * become nested lists until they have had `elements` in all. A Namespace gets its attributes as its
 * contents, and an nn.Module its state_dict; *has_module, which may be NULL, is then set. A message
 * names no file. */
enum fl_code fl_pickle_make_plain(struct fl_pickle *pickle, uint64_t elements, bool *has_module,
				  struct fl_error *err) FL_MUST_USE;

/* The dict, list or tuple that `value` is, or wraps as an OrderedDict does. Otherwise NULL. */
const struct fl_py *fl_py_container(const struct fl_py *value);

/* numpy.c. The number, string or list that a NumPy value equals, or NULL if it is anything else.
 * An array's elements are taken from *elements_left. */
struct fl_py *fl_plain_numpy(struct fl_pickle *pickle, const struct fl_py *value,
			     uint64_t *elements_left);
