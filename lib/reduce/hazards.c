#include "reduce/hazards.h"

#include <fnmatch.h>

#include "base/name_summary.h"
#include "base/text.h"

#define FLOATS ((1U << FL_FLOAT_COUNT) - 1)
#define BYTES (1U << FL_I8 | 1U << FL_U8)
#define WORDS (1U << FL_I32 | 1U << FL_U32)

static const char quantised[] =
	"the inputs differ in quantised weights, whose codes and scales cannot be averaged apart; average the models before they are quantised";
static const char bytes[] =
	"the inputs differ in bytes, which a mean garbles if they are text, a generator's state or quantised codes; copy them with --except";
static const char spectral[] =
	"the mean of spectral norm's unit vectors is too short, so the layer's output grows; run some forward passes in training mode to renew them";
static const char variance[] =
	"noise or the optimiser made a variance negative, so its sign was dropped; copy it with --except, or keep it from the optimiser with --plain";
static const char unnamed[] =
	"it is negative in the result but in no input, which breaks it if it is a variance; then keep it from the optimiser with --plain, or copy it with --except";

/* A tensor takes the first row that matches. A run records the patterns that are plain, so their
 * text and order must stay. */
static const struct fl_hazard hazards[] = {
	/* BatchNorm's statistics in PyTorch and Keras, and Adam's second moments. */
	{ "*running_mean", FLOATS, FL_HAZARD_PLAIN },
	{ "*running_var", FLOATS, FL_HAZARD_PLAIN | FL_HAZARD_VARIANCE, variance },
	{ "*moving_mean*", FLOATS, FL_HAZARD_PLAIN },
	{ "*moving_variance*", FLOATS, FL_HAZARD_PLAIN | FL_HAZARD_VARIANCE, variance },
	{ "*exp_avg_sq", FLOATS, FL_HAZARD_VARIANCE, variance },
	/* np.savez gives a list of layers such names, and torch.save gives it numbers. */
	{ "arr_*", FLOATS, FL_HAZARD_MAYBE_VARIANCE, unnamed },
	{ "[0-9]", FLOATS, FL_HAZARD_MAYBE_VARIANCE, unnamed },
	{ "[0-9]*[0-9]", FLOATS, FL_HAZARD_MAYBE_VARIANCE, unnamed },
	/* Only u is matched, since weight norm has an ordinary weight_v too. */
	{ "*weight_u", FLOATS, FL_HAZARD_DIFFERS, spectral },
	{ "*parametrizations.*._u", FLOATS, FL_HAZARD_DIFFERS, spectral },
	/* The codes and scales of GPTQ, AWQ, MLX, bitsandbytes, compressed-tensors and FP8. */
	{ "*weight*", BYTES | WORDS, FL_HAZARD_DIFFERS, quantised },
	{ "*qzeros", WORDS, FL_HAZARD_DIFFERS, quantised },
	{ "*weight[._]scale*", FLOATS, FL_HAZARD_DIFFERS, quantised },
	{ "*.scale_weight", FLOATS, FL_HAZARD_DIFFERS, quantised },
	{ "*absmax", FLOATS | BYTES, FL_HAZARD_DIFFERS, quantised },
	{ "*.SCB", FLOATS, FL_HAZARD_DIFFERS, quantised },
	{ "*", BYTES, FL_HAZARD_DIFFERS, bytes },
};

/* A file of bare numbers has no hazards. Only a vector can be an unnamed variance, since a variance
 * has an element for each channel. */
const struct fl_hazard *fl_hazard_of(const struct fl_tensor *tensor)
{
	const bool is_vector = tensor->rank == 1 && tensor->count > 1;

	if (fl_text_is(tensor->name, FL_UNNAMED))
		return NULL;
	for (const struct fl_hazard *row = hazards; row < hazards + FL_COUNT(hazards); row++)
		if (row->dtypes >> tensor->dtype & 1 && row->warning &&
		    (is_vector || !(row->traits & FL_HAZARD_MAYBE_VARIANCE)) &&
		    fnmatch(row->glob, tensor->name, 0) == 0)
			return row;
	return NULL;
}

void fl_warn_of_hazards(const struct fl_layout *layout, const struct fl_hazard *const *spoilt_by,
			const struct fl_observer *observer)
{
	static const char *const kinds[] = { quantised, bytes, spectral, variance, unnamed };

	for (size_t kind = 0; kind < FL_COUNT(kinds); kind++) {
		struct fl_buffer text = { 0 };
		struct fl_name_summary names = { &text };

		for (size_t i = 0; i < layout->count; i++)
			if (spoilt_by[i] && spoilt_by[i]->warning == kinds[kind])
				fl_name_summary_add(&names, layout->tensors[i].name);
		fl_name_summary_end(&names);
		if (names.count)
			fl_warn(observer, "tensor%s %.600s: %s", names.count > 1 ? "s" : "",
				text.data, kinds[kind]);
		fl_buffer_free(&text);
	}
}

void fl_default_plain(struct fl_patterns *plain)
{
	plain->count = 0;
	for (size_t i = 0; i < FL_COUNT(hazards); i++)
		if (hazards[i].traits & FL_HAZARD_PLAIN)
			plain->globs[plain->count++] = hazards[i].glob;
}
