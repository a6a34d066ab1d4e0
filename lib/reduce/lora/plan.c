/* --op lora over whole models: finding the layers, their ranks and their scales. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/json.h"
#include "reduce/job.h"
#include "reduce/lora/adapter.h"
#include "reduce/lora/layer.h"
#include "reduce/weights.h"

/* The layers that one adapter_config.json describes. A model may have several, in sub-folders. */
struct adapter {
	char *config_name;
	struct fl_lora_config config; /* The result's. */
	bool has_new_ranks;
	struct fl_lora_layer *layers;
	size_t count, capacity;
};

struct fl_lora {
	struct adapter *adapters;
	size_t count, capacity;
};

static const char *name_of(const struct fl_reduce_job *job, const struct fl_lora_layer *layer)
{
	return job->layout->tensors[layer->tensors[1]].name;
}

/* The last adapter, if it has this configuration, or else a new one. It takes over the name. */
static struct adapter *adapter_for(struct fl_lora *lora, char *config_name)
{
	if (lora->count && fl_text_is(lora->adapters[lora->count - 1].config_name, config_name)) {
		free(config_name);
		return &lora->adapters[lora->count - 1];
	}
	lora->adapters =
		fl_grow(lora->adapters, &lora->capacity, lora->count + 1, sizeof(*lora->adapters));
	lora->adapters[lora->count] = (struct adapter){ config_name };
	return &lora->adapters[lora->count++];
}

/* Check that each input's two factors agree in rank, and choose the result's. */
static enum fl_code choose_rank(const struct fl_reduce_job *job, struct fl_lora_layer *layer,
				struct fl_error *err)
{
	for (size_t i = 0; i < job->active.n + (job->base != NULL); i++) {
		const struct fl_model *model = job->active.models[i];
		const size_t rank = fl_lora_rank_in(layer, model, 1);

		if (rank != fl_lora_rank_in(layer, model, 0) || rank < 1 || rank > FL_LORA_RANK_MAX)
			return fl_fail(
				err, FL_EDATA,
				"%s: tensor %s has rank %zu and its B has %zu; they must be equal, and from 1 to %d",
				fl_model_name(model), name_of(job, layer), rank,
				fl_lora_rank_in(layer, model, 0), FL_LORA_RANK_MAX);
		layer->rank = model == job->base ? rank : FL_MAX(layer->rank, rank);
	}
	if (job->recipe->lora_rank)
		layer->rank = job->recipe->lora_rank;
	return FL_OK;
}

static enum fl_code add_layer(struct fl_reduce_job *job, const size_t tensors[2],
			      struct fl_error *err)
{
	struct fl_result_plan *plan = &job->plan;
	struct fl_lora_layer layer = { { tensors[0], tensors[1] } };

	for (int side = 0; side < 2; side++) {
		const struct fl_tensor *tensor = &job->layout->tensors[tensors[side]];

		if (tensor->count == 0 ||
		    (side == 0 && tensor->count != tensor->shape[0] * tensor->shape[1]))
			return fl_fail(err, FL_EDATA,
				       "%s: tensor %s does not have the shape of a LoRA factor",
				       fl_model_name(job->reference), tensor->name);
		layer.lengths[side] = tensor->count / tensor->shape[!side];
	}
	FL_TRY(choose_rank(job, &layer, err));
	for (int side = 0; side < 2; side++) {
		plan->reduced[tensors[side]] = plan->measured[tensors[side]] = false;
		plan->layout.tensors[tensors[side]].shape[!side] = layer.rank;
		plan->layout.tensors[tensors[side]].count = layer.rank * layer.lengths[side];
	}

	struct adapter *adapter =
		adapter_for(plan->lora, fl_lora_config_name(name_of(job, &layer)));

	layer.scales = fl_alloc(job->active.n + 1, sizeof(double));
	adapter->layers =
		fl_grow(adapter->layers, &adapter->capacity, adapter->count + 1, sizeof(layer));
	adapter->layers[adapter->count++] = layer;
	return FL_OK;
}

/* A layer is added at its A, so a B that is still to be reduced when it is met has no A. */
static enum fl_code consider_tensor(struct fl_reduce_job *job, size_t index, struct fl_error *err)
{
	const struct fl_tensor *tensor = &job->layout->tensors[index];
	const int dimension = fl_lora_rank_dimension(tensor);

	if (strstr(tensor->name, "lora_magnitude_vector") ||
	    (strstr(tensor->name, "lora_B.") && fl_text_ends(tensor->name, ".bias")))
		return fl_fail(
			err, FL_EDATA,
			"%s: tensor %s: --op lora cannot combine DoRA's magnitudes or a factor's bias",
			fl_model_name(job->reference), tensor->name);
	if (dimension < 0)
		return FL_OK;

	char *name = fl_lora_partner_name(tensor->name);
	const struct fl_tensor *partner = fl_layout_find(job->layout, name);

	free(name);
	if (dimension == 0 && partner && fl_lora_rank_dimension(partner) == 1 &&
	    job->plan.reduced[partner - job->layout->tensors])
		return add_layer(job, (size_t[]){ (size_t)(partner - job->layout->tensors), index },
				 err);
	return fl_fail(err, FL_EDATA, "%s: tensor %s: its other factor is missing or left out",
		       fl_model_name(job->reference), tensor->name);
}

/* Find an input's scale for each layer. An input may lack a configuration only if the result has
 * none or has the base's. It then takes the result's, and must have the same ranks. */
static enum fl_code find_scales(const struct fl_reduce_job *job, const struct adapter *adapter,
				size_t input, const struct fl_lora_config *own,
				struct fl_error *err)
{
	const struct fl_model *model = job->active.models[input], *form = job->plan.form;

	if (own->json ? !adapter->config.json : adapter->config.json && !job->base)
		return fl_fail(err, FL_EDATA,
			       "%s: it has no %s, so its scale is unknown, but %s has one",
			       fl_model_name(own->json ? form : model), adapter->config_name,
			       fl_model_name(own->json ? model : form));
	for (const struct fl_lora_layer *layer = adapter->layers;
	     layer < adapter->layers + adapter->count; layer++) {
		const size_t rank = fl_lora_rank_in(layer, model, 1);

		if (!own->json && rank != fl_lora_rank_in(layer, form, 1))
			return fl_fail(
				err, FL_EDATA,
				"%s: tensor %s has rank %zu, but %zu in %s; ranks may differ only if each input has its %s",
				fl_model_name(model), name_of(job, layer), rank,
				fl_lora_rank_in(layer, form, 1), fl_model_name(form),
				adapter->config_name);
		FL_TRY(fl_lora_scale(own->json ? own : &adapter->config, name_of(job, layer), rank,
				     &layer->scales[input], err));
	}
	return FL_OK;
}

static enum fl_code plan_adapter(const struct fl_reduce_job *job, struct adapter *adapter,
				 struct fl_error *err)
{
	FL_TRY(fl_lora_config_open(&adapter->config, job->plan.form, adapter->config_name, err));
	for (size_t i = 0; i < job->active.n; i++) {
		struct fl_lora_config own;
		enum fl_code code =
			fl_lora_config_open(&own, job->active.models[i], adapter->config_name, err);

		if (code == FL_OK)
			code = find_scales(job, adapter, i, &own, err);
		fl_lora_config_close(&own);
		FL_TRY(code);
	}
	for (const struct fl_lora_layer *layer = adapter->layers;
	     layer < adapter->layers + adapter->count; layer++) {
		FL_TRY(fl_lora_scale(&adapter->config, name_of(job, layer), layer->rank,
				     &layer->scales[job->active.n], err));
		adapter->has_new_ranks |= layer->rank != fl_lora_rank_in(layer, job->plan.form, 1);
	}
	return FL_OK;
}

enum fl_code fl_lora_plan(struct fl_reduce_job *job, struct fl_error *err)
{
	struct fl_lora *lora = job->plan.lora = fl_alloc(1, sizeof(*lora));

	for (size_t i = 0; i < job->layout->count; i++)
		if (job->plan.reduced[i])
			FL_TRY(consider_tensor(job, i, err));
	if (lora->count == 0)
		return fl_fail(
			err, FL_EDATA,
			"%s: --op lora finds no lora_A and lora_B among the tensors to reduce",
			fl_model_name(job->reference));
	for (size_t i = 0; i < lora->count; i++)
		FL_TRY(plan_adapter(job, &lora->adapters[i], err));
	return FL_OK;
}

/* Layers that are copied keep their ranks, which must be recorded again too. */
static enum fl_code write_config(const struct fl_reduce_job *job, struct adapter *adapter,
				 struct fl_model_output *output, struct fl_error *err)
{
	const struct fl_layout *layout = &job->plan.layout;
	struct fl_buffer text = { 0 };
	size_t recorded = 0;

	for (const struct fl_tensor *tensor = layout->tensors;
	     tensor < layout->tensors + layout->count; tensor++) {
		char *config_name = fl_lora_config_name(tensor->name);

		if (fl_lora_rank_dimension(tensor) == 0 &&
		    fl_text_is(config_name, adapter->config_name))
			fl_lora_config_set_rank(&adapter->config, tensor->name, tensor->shape[0],
						recorded++ == 0);
		free(config_name);
	}
	/* The keys keep their order, since the first of alpha_pattern's that matches counts. */
	fl_json_add(&text, adapter->config.json, JSON_INDENT(2));
	fl_buffer_add_byte(&text, '\n');

	const enum fl_code code =
		fl_model_output_put_side(output, adapter->config_name, &text, err);

	fl_buffer_free(&text);
	if (code != FL_NO)
		return code;
	fl_warn(job->reduction->observer,
		"%s: its ranks are not the result's; name the inputs' folders and write to DIR/ to get a configuration that fits",
		adapter->config.path);
	return FL_OK;
}

enum fl_code fl_lora_combine(const struct fl_reduce_job *job, struct fl_model_output *output,
			     struct fl_error *err)
{
	const struct fl_lora *lora = job->plan.lora;
	double *shares = fl_alloc(job->active.n, sizeof(double));
	const struct fl_lora_inputs inputs = { job->active.models, shares, job->active.n,
					       job->plan.source };
	struct fl_weights weights;
	enum fl_code code = FL_OK;

	fl_weights_init(&weights, job->active.weights, inputs.n);
	for (size_t i = 0; i < inputs.n; i++)
		shares[i] = weights.scaled[i] / weights.total;
	for (struct adapter *adapter = lora->adapters;
	     code == FL_OK && adapter < lora->adapters + lora->count; adapter++) {
		for (size_t i = 0; code == FL_OK && i < adapter->count; i++) {
			code = fl_lora_combine_layer(&adapter->layers[i], &inputs,
						     &job->plan.layout, output, err);
			fl_progress(job->reduction->observer, "combining layers", i + 1,
				    adapter->count);
		}
		if (code == FL_OK && adapter->has_new_ranks && adapter->config.json)
			code = write_config(job, adapter, output, err);
	}
	fl_weights_free(&weights);
	free(shares);
	return code;
}

void fl_lora_free(struct fl_lora *lora)
{
	for (size_t i = 0; lora && i < lora->count; i++) {
		struct adapter *adapter = &lora->adapters[i];

		for (size_t k = 0; k < adapter->count; k++)
			free(adapter->layers[k].scales);
		fl_lora_config_close(&adapter->config);
		free(adapter->layers);
		free(adapter->config_name);
	}
	free(lora ? lora->adapters : NULL);
	free(lora);
}
