/* A group, its open collectives, and who sits in them. */
#pragma once
#include "serve/collective/driver.h"
#include "serve/collective/kept_results.h"

struct fl_rank_slot {
	struct fl_participant *member;
	bool takes_part;
	bool is_stalled; /* It held up the last transfer. */
	bool gave_up; /* Its timeout passed. */
	bool was_told; /* Of the quarrel. */
};

struct fl_group {
	char *name; /* That of its shelf. */
	struct fl_server *server;
	TAILQ_HEAD(, fl_collective) collectives; /* The oldest first. */
	struct fl_kept_results results;
	/* The size of its last collective without a seq, and until when a rank that was left out of
	 * that may still come, on fl_monotonic. */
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
	/* Set once ranks have disagreed. It then stays only to tell those still to come. */
	struct fl_error *mismatch;
	struct event *timer; /* For the grace, for stalls under a quorum, or for a quarrel's end. */
	double opened_at;
	uint32_t size_before; /* The group's last_size, if that counted when it opened. */
	TAILQ_ENTRY(fl_collective) all;
};

/* With empty seats, and no layout yet. Both callbacks are given the collective. */
struct fl_collective *fl_collective_open(struct fl_group *group, const struct fl_call *terms,
					 const struct fl_driver_calls *calls,
					 event_callback_fn on_advance, event_callback_fn on_timer);
void fl_collective_free(struct fl_collective *collective);
/* Log the failure, fail every member and free the collective. The caller drops any transfer. */
void fl_collective_fail(struct fl_collective *collective, const struct fl_error *why);
void fl_rank_slot_fill(struct fl_collective *collective, struct fl_participant *member,
		       double timeout);
/* Returns who sat there, or NULL. */
struct fl_participant *fl_rank_slot_vacate(struct fl_collective *collective, uint32_t rank);

/* "waited 10s for ranks 2,5-7" */
void fl_collective_explain_wait(const struct fl_collective *collective,
				const struct fl_participant *member, struct fl_error *why);
/* The fields of fl-status, but for a transfer's. */
void fl_collective_put_status(const struct fl_collective *collective, struct fl_buffer *line);
/* Begin a line of the log about it. */
struct fl_buffer *fl_collective_log(const struct fl_collective *collective, const char *event);
void fl_collective_log_failure(const struct fl_collective *collective, const struct fl_error *why);
