/* The files that a run needs to go on from a round: its model, its best model and the optimiser's
 * moments. They live in its store. --save-every copies them to rounds/ and resume/, and they are
 * taken back from there if the state is older than the store, or the store has lost them. */
#pragma once
#include "flow/coordinator/run_record.h"

/* The store in a run's folder, and the file there with the moments after that round. Two files take
 * turns, so the one that the state relies on is never being written. The caller frees both. */
char *fl_run_store_folder(const char *folder, const char *run);
char *fl_moments_path(const struct fl_store *store, uint32_t round);

/* Save what going on from the record's round takes, beside rounds/N. */
enum fl_code fl_checkpoint_save(const struct fl_store *store, const char *folder,
				const struct fl_run_record *record, bool has_moments,
				struct fl_error *err) FL_MUST_USE;
/* Make sure that the store has this model, which that round made, from any copy in the run's
 * folder. FL_NO, with no message, if there is none. */
enum fl_code fl_checkpoint_find_model(const struct fl_store *store, const char *folder,
				      const struct fl_label *model, uint32_t round,
				      struct fl_error *err) FL_MUST_USE;
/* The same for the moments after the record's round. They may also come from the store `other`. */
enum fl_code fl_checkpoint_find_moments(const struct fl_store *store, const struct fl_store *other,
					const char *folder, const struct fl_run_record *record,
					struct fl_error *err) FL_MUST_USE;
