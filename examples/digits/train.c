/* A trainer for flpipe: softmax regression on digits of 8 by 8 pixels.
 *
 *   train --init MODEL          write a model that knows nothing
 *   train MODEL ID              learn from data/ID.csv, and write ID.safetensors
 *   train --evaluate MODEL ID   only score the model on data/ID.csv
 *   train                       do what fl-run or fl-site asks in the environment
 *
 * It links nothing of flpipe. A trainer only has to read a model, write a better one, and print
 * one line about it. Build it with: cc -O2 -o train train.c -lm */
#include <err.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
	PIXELS = 64,
	CLASSES = 10,
	DIGITS_MAX = 2000,
	PATH_SIZE = 4096
};

struct model {
	float weight[CLASSES][PIXELS], bias[CLASSES];
};

struct digit {
	double pixels[PIXELS]; /* From 0 to 1. */
	int label;
};

struct data {
	struct digit digits[DIGITS_MAX];
	size_t count;
};

static const char *setting(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	if (!value && !otherwise)
		errx(64, "give MODEL and ID, or set %s", name);
	return value ? value : otherwise;
}

/* Files. A safetensors file is the size of a JSON header, that header, and the tensors' bytes. */

static FILE *open_file(const char *path, const char *mode)
{
	FILE *file = fopen(path, mode);

	if (!file)
		err(66, "%s", path);
	return file;
}

static void save_model(const struct model *model, const char *path)
{
	static const char header[] =
		"{\"weight\":{\"dtype\":\"F32\",\"shape\":[10,64],\"data_offsets\":[0,2560]},"
		"\"bias\":{\"dtype\":\"F32\",\"shape\":[10],\"data_offsets\":[2560,2600]}}";
	const uint64_t size = strlen(header);
	FILE *file = open_file(path, "wb");

	fwrite(&size, sizeof(size), 1, file);
	fwrite(header, size, 1, file);
	fwrite(model, sizeof(*model), 1, file);
	if (ferror(file) || fclose(file) != 0)
		err(74, "%s", path);
}

/* Other programs order the tensors otherwise, so ask the header where each one is. */
static bool load_tensor(FILE *file, const char *header, const char *name, void *values, long size)
{
	const char *tensor = strstr(header, name);
	const char *offsets = tensor ? strstr(tensor, "\"data_offsets\"") : NULL;
	long begin, end;

	return offsets && sscanf(offsets, "%*[^[][%ld ,%ld", &begin, &end) == 2 &&
	       end - begin == size &&
	       fseek(file, 8 + (long)strlen(header) + begin, SEEK_SET) == 0 &&
	       fread(values, size, 1, file) == 1;
}

static void load_model(struct model *model, const char *path)
{
	FILE *file = open_file(path, "rb");
	char header[4096] = "";
	uint64_t size;

	if (fread(&size, sizeof(size), 1, file) != 1 || size >= sizeof(header) ||
	    fread(header, size, 1, file) != 1 ||
	    !load_tensor(file, header, "\"weight\"", model->weight, sizeof(model->weight)) ||
	    !load_tensor(file, header, "\"bias\"", model->bias, sizeof(model->bias)))
		errx(65, "%s: not a whole model of digits", path);
	fclose(file);
}

static bool read_digit(FILE *file, struct digit *digit)
{
	for (int i = 0, ink; i < PIXELS; i++) {
		if (fscanf(file, "%d,", &ink) != 1)
			return false;
		digit->pixels[i] = ink / 16.0;
	}
	return fscanf(file, "%d", &digit->label) == 1 && digit->label >= 0 &&
	       digit->label < CLASSES;
}

static void load_data(struct data *data, const char *id)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "%s/%s.csv", setting("DIGITS_DATA", "data"), id);

	FILE *file = open_file(path, "r");

	while (data->count < DIGITS_MAX && read_digit(file, &data->digits[data->count]))
		data->count++;
	if (data->count == 0 || !feof(file))
		errx(65, "%s:%zu: not 64 pixels and a label", path, data->count + 1);
	fclose(file);
}

/* Learning. */

/* Fill in each class's probability, and return the likeliest class. */
static int predict(const struct model *model, const struct digit *digit, double chance[CLASSES])
{
	double score[CLASSES], total = 0;
	int best = 0;

	for (int c = 0; c < CLASSES; c++) {
		score[c] = model->bias[c];
		for (int i = 0; i < PIXELS; i++)
			score[c] += model->weight[c][i] * digit->pixels[i];
		if (score[c] > score[best])
			best = c;
	}
	for (int c = 0; c < CLASSES; c++)
		total += chance[c] = exp(score[c] - score[best]);
	for (int c = 0; c < CLASSES; c++)
		chance[c] /= total;
	return best;
}

/* Move `model` down the slope that the digit's loss has at `before`. */
static void descend(struct model *model, const struct model *before, const struct digit *digit,
		    double rate)
{
	double chance[CLASSES];

	predict(before, digit, chance);
	for (int c = 0; c < CLASSES; c++) {
		const double step = rate * (chance[c] - (c == digit->label));

		model->bias[c] -= (float)step;
		for (int i = 0; i < PIXELS; i++)
			model->weight[c][i] -= (float)(step * digit->pixels[i]);
	}
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash + ((const unsigned char *)bytes)[i]) * 6364136223846793005 + 1;
	return hash;
}

static double now(void)
{
	struct timespec time;

	timespec_get(&time, TIME_UTC);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Under --task-time, a simulation says how many steps fit, and otherwise the clock does. */
static bool has_time(int steps_done, double began)
{
	return steps_done < atof(setting("FL_STEPS", "inf")) &&
	       (getenv("FL_STEPS") || !steps_done ||
		now() - began < atof(setting("FL_SECONDS", "inf")));
}

/* The batches follow from the model and the id alone, so a repeated round gives the same bytes.
 * Returns the share of its usual steps that it took. */
static double train(struct model *model, const struct data *data, const char *id)
{
	const int steps = atoi(setting("DIGITS_STEPS", "40"));
	const int batch = atoi(setting("DIGITS_BATCH", "16"));
	const double rate = atof(setting("DIGITS_RATE", "1"));
	const double began = now();
	uint64_t dice = mix(mix(0, id, strlen(id)), model, sizeof(*model));
	int step = 0;

	for (; step < steps && has_time(step, began); step++) {
		const struct model before = *model;

		for (int i = 0; i < batch; i++) {
			dice = mix(dice, &i, sizeof(i));
			descend(model, &before, &data->digits[(dice >> 32) % data->count],
				rate / batch);
		}
	}
	return step < steps ? (double)step / steps : 1;
}

struct score {
	double loss; /* The root mean square of the digits' cross-entropies, as Oort wants it. */
	double accuracy;
};

static struct score evaluate(const struct model *model, const struct data *data)
{
	double squares = 0, right = 0, chance[CLASSES];

	for (const struct digit *digit = data->digits; digit < data->digits + data->count;
	     digit++) {
		right += predict(model, digit, chance) == digit->label;
		squares += pow(log(chance[digit->label]), 2);
	}
	return (struct score){ sqrt(squares / (double)data->count), right / (double)data->count };
}

/* Score the model on the client's digits; with an `output`, train it too. The report comes last,
 * so flpipe never hears of a model that is half written. */
static void work(const char *input, const char *id, const char *output)
{
	static struct data data;
	struct model model;

	load_model(&model, input);
	load_data(&data, id);

	const struct score score = evaluate(&model, &data);
	const double share = output ? train(&model, &data, id) : 1;

	if (output)
		save_model(&model, output);
	printf("id=%s samples=%zu loss=%.4f metric=%.4f", id, data.count, score.loss,
	       score.accuracy);
	if (output && (getenv("FL_SECONDS") || getenv("FL_STEPS")))
		printf(" work=%.15g", share);
	if (output)
		printf(strchr(output, ' ') ? " model=\"%s\"" : " model=%s", output);
	printf("\n");
}

int main(int argc, char **argv)
{
	char output[PATH_SIZE];

	if (argc == 1) {
		const bool trains = strcmp(setting("FL_TASK", NULL), "train") == 0;

		work(setting("FL_MODEL", NULL), setting("FL_ID", NULL),
		     trains ? setting("FL_OUTPUT", NULL) : NULL);
	} else if (argc == 3 && strcmp(argv[1], "--init") == 0) {
		save_model(&(struct model){ 0 }, argv[2]);
	} else if (argc == 4 && strcmp(argv[1], "--evaluate") == 0) {
		work(argv[2], argv[3], NULL);
	} else if (argc == 3 && argv[1][0] != '-') {
		snprintf(output, sizeof(output), "%s.safetensors", argv[2]);
		work(argv[1], argv[2], output);
	} else {
		errx(64, "usage: train --init MODEL, or train [--evaluate] MODEL ID");
	}
	return 0;
}
