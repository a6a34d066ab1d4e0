#include "select/shortlist.h"

#include <math.h>
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/random.h"

struct fl_shortlist fl_shortlist_new(uint32_t capacity)
{
	return (struct fl_shortlist){
		.entrants = fl_alloc(capacity, sizeof(struct fl_entrant)),
		.capacity = capacity,
		.bar = { capacity ? INFINITY : -INFINITY, UINT64_MAX },
	};
}

static void sift_down(struct fl_shortlist *list, uint32_t at, struct fl_entrant entrant)
{
	struct fl_entrant *heap = list->entrants;

	for (uint32_t child; (child = 2 * at + 1) < list->count; at = child) {
		child += child + 1 < list->count && fl_entrant_beats(heap[child], heap[child + 1]);
		if (!fl_entrant_beats(entrant, heap[child]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = entrant;
}

void fl_shortlist_admit(struct fl_shortlist *list, struct fl_entrant entrant)
{
	if (list->capacity == 0)
		return;
	if (list->count == list->capacity) {
		sift_down(list, 0, entrant);
	} else {
		list->entrants[list->count++] = entrant;
		if (list->count < list->capacity)
			return;
		for (uint32_t at = list->count / 2; at-- > 0;)
			sift_down(list, at, list->entrants[at]);
	}
	list->bar = list->entrants[0];
}

static int compare_entrants(const void *a, const void *b)
{
	const struct fl_entrant *x = a, *y = b;

	return fl_entrant_beats(*y, *x) - fl_entrant_beats(*x, *y);
}

void fl_shortlist_sort(struct fl_shortlist *list)
{
	qsort(list->entrants, list->count, sizeof(*list->entrants), compare_entrants);
}

void fl_shortlist_offer_weighted(struct fl_shortlist *list, uint32_t client, double weight,
				 uint64_t bits)
{
	const double unit = fl_unit_from_bits(bits);

	/* As -ln(U) >= 1 - U, most entrants lose without a logarithm. Halving covers rounding. */
	if (weight > 0 && (1 - unit) / 2 > list->bar.key * weight)
		return;
	fl_shortlist_offer(list,
			   (struct fl_entrant){ weight > 0 ? -fl_log(unit) / weight : INFINITY,
						bits, client });
}
