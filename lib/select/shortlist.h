/* A bounded heap that keeps the entrants with the smallest keys. Every policy chooses with it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct fl_entrant {
	double key;
	uint64_t tie; /* Among equal keys, the smaller wins. */
	uint32_t client;
};

struct fl_shortlist {
	struct fl_entrant *entrants; /* A heap, with the worst first. The caller frees it. */
	uint32_t count, capacity;
	/* The worst entrant once the list is full: a new one must beat it. */
	struct fl_entrant bar;
};

struct fl_shortlist fl_shortlist_new(uint32_t capacity);
void fl_shortlist_admit(struct fl_shortlist *list, struct fl_entrant entrant);
/* Sort the entrants, best first. No more may be offered afterwards. */
void fl_shortlist_sort(struct fl_shortlist *list);

static inline bool fl_entrant_beats(struct fl_entrant a, struct fl_entrant b)
{
	return a.key < b.key || (a.key == b.key && a.tie < b.tie);
}

static inline void fl_shortlist_offer(struct fl_shortlist *list, struct fl_entrant entrant)
{
	if (!fl_entrant_beats(list->bar, entrant))
		fl_shortlist_admit(list, entrant);
}

/* Sample in proportion to weight, without replacement, by keeping the smallest -ln(U) / weight. U
 * comes from the entrant's random `bits`. Entrants of weight 0 come last, in random order. */
void fl_shortlist_offer_weighted(struct fl_shortlist *list, uint32_t client, double weight,
				 uint64_t bits);
