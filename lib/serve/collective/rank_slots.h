/* A group, its open collectives, and each collective's slot for each rank. */
#pragma once
#include "serve/collective/driver.h"
#include "serve/collective/kept_results.h"

struct fl_rank_slot {
	struct fl_participant *member;
	bool takes_part;
	bool is_stalled; /* It held up the last transfer. */
	bool gave_up; /* Its timeout passed. */
	bool was_told; /* It has been told of the mismatch. */
};

struct fl_group {
	char *name; /* Also the name of its folder in the spool. */
	struct fl_server *server;
	TAILQ_HEAD(, fl_collective) collectives; /* The oldest first. */
	struct fl_kept_results results;
	/* The size of its last collective without a seq, and until when (on fl_monotonic) a rank
	 * that was left out of that collective may still call. */
	uint32_t last_size;
	double last_size_until;
	TAILQ_ENTRY(fl_group) all;
};

struct fl_collective {
	struct fl_driver driver;
	struct fl_group *group;
	struct fl_call terms; /* A call that all the others agree with. */
	struct fl_layout layout;
	struct fl_rank_slot *slots;
	uint32_t size, present;
	struct fl_transfer *transfer;
	/* Set if this is a mismatch, which exists only to give late ranks this error. */
	struct fl_error *mismatch;
	/* For the grace, for stalls under a quorum, or for a mismatch's end. */
	struct event *timer;
	double opened_at;
	uint32_t size_before; /* The group's last_size, if it still applied at the opening. */
	TAILQ_ENTRY(fl_collective) all;
};

/* Open it with empty slots and no layout. Both callbacks are given the collective. */
struct fl_collective *fl_collective_open(struct fl_group *group, const struct fl_call *terms,
					 const struct fl_driver_calls *calls,
					 event_callback_fn on_advance, event_callback_fn on_timer);
void fl_collective_free(struct fl_collective *collective);
/* Log the failure, fail every member and free the collective. The caller drops any transfer. */
void fl_collective_fail(struct fl_collective *collective, const struct fl_error *why);
void fl_rank_slot_fill(struct fl_collective *collective, struct fl_participant *member,
		       double timeout);
/* Returns the member that was in the slot, or NULL. */
struct fl_participant *fl_rank_slot_vacate(struct fl_collective *collective, uint32_t rank);

/* Set *why to a message such as "waited 10s for ranks 2,5-7". */
void fl_collective_explain_wait(const struct fl_collective *collective,
				const struct fl_participant *member, struct fl_error *why);
/* Append its fields for fl-status, except those of a transfer. */
void fl_collective_put_status(const struct fl_collective *collective, struct fl_buffer *line);
/* Begin a line of the log about it. */
struct fl_buffer *fl_collective_log(const struct fl_collective *collective, const char *event);
void fl_collective_log_failure(const struct fl_collective *collective, const struct fl_error *why);
