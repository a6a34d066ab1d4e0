/* The block reducer against a plain reference: every rule and type, odd lengths, any alignment,
 * and every form of the kernels that this CPU runs. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "reduce/kernel/kernels.h"
#include "reduce/long_double.h"
#include "reduce/recipe.h"
#include "reduce/reducer.h"
#include "reduce/rule/distances.h"
#include "unit.h"

#define MOST_INPUTS 300

struct trial {
	struct fl_method method;
	enum fl_dtype dtype;
	size_t n, count;
	double weights[MOST_INPUTS];
	char *memory[MOST_INPUTS];
	const void *rows[MOST_INPUTS];
};

static struct fl_random dice = { 4 };

static size_t below(size_t bound)
{
	return fl_random_below(&dice, bound);
}

static char *cell(const struct trial *trial, size_t row, size_t element)
{
	return (char *)trial->rows[row] + element * fl_dtype_size(trial->dtype);
}

static bool rule_is(const struct trial *trial, const char *name)
{
	return fl_text_is(trial->method.rule->name, name);
}

/* Fill an element with random bits, or with values so close that they tie and cancel. */
static void fill(const struct trial *trial, char *element, bool any_bits)
{
	const uint64_t bits = fl_random_next(&dice);

	if (any_bits)
		memcpy(element, &bits, fl_dtype_size(trial->dtype));
	else
		fl_dtype_store(trial->dtype, element, ((double)(bits % 41) - 20) * 0.3);
	if (trial->dtype == FL_F64 && fabs(fl_dtype_load(FL_F64, element)) > 1e300)
		fl_dtype_store(FL_F64, element, -0.0);
	if (trial->dtype == FL_F64 && fabs(fl_dtype_load(FL_F64, element)) < 1e-290)
		fl_dtype_store(FL_F64, element, 0);
	if (!(trial->method.rule->traits & FL_RULE_TAKES_NAN) &&
	    !isfinite(fl_dtype_load(trial->dtype, element)))
		fl_dtype_store(trial->dtype, element, -0.0);
}

/* Each row ends where its allocation does, so that a sanitizer sees any read past it. */
static void make_rows(struct trial *trial)
{
	const bool any_bits = below(2);

	for (size_t r = 0; r < trial->n; r++) {
		const size_t skew = below(8);

		trial->memory[r] = fl_alloc(trial->count * fl_dtype_size(trial->dtype) + skew, 1);
		trial->rows[r] = trial->memory[r] + skew;
		trial->weights[r] = (double)(below(1000) + (r == 0));
		for (size_t i = 0; i < trial->count; i++)
			fill(trial, cell(trial, r, i), any_bits);
	}
}

static void free_rows(struct trial *trial)
{
	for (size_t r = 0; r < trial->n; r++)
		free(trial->memory[r]);
}

/* A long double holds every element of every type exactly. */
static long double value_of(enum fl_dtype dtype, const void *element)
{
	if (fl_dtype_is_float(dtype))
		return fl_dtype_load(dtype, element);

	const uint64_t bits = fl_dtype_load_integer(dtype, element);

	return fl_dtype_kind(dtype) == FL_KIND_SIGNED ? (long double)(int64_t)bits :
							(long double)bits;
}

static int ascending(const void *left, const void *right)
{
	const long double a = *(const long double *)left, b = *(const long double *)right;

	return a == b ? !!signbit(b) - !!signbit(a) : a < b ? -1 : 1;
}

static void plain_mean(enum fl_dtype dtype, const long double *values, const double *weights,
		       size_t n, void *out)
{
	double sum = -0.0, total = 0;
	__int128 whole_sum = 0;

	for (size_t r = 0; r < n; r++) {
		const double weight = weights && n > 1 ? weights[r] : 1;

		total += weight;
		if (fl_dtype_is_float(dtype))
			sum += weight * (double)values[r];
		else
			whole_sum += (__int128)weight * (__int128)values[r];
	}
	if (fl_dtype_is_float(dtype)) {
		fl_dtype_store(dtype, out, sum / total);
		return;
	}

	const __int128 divisor = (__int128)total, size = whole_sum < 0 ? -whole_sum : whole_sum;
	__int128 mean = size / divisor;

	mean += 2 * (size % divisor) + mean % 2 > divisor;
	fl_dtype_store_integer(dtype, out, (uint64_t)(whole_sum < 0 ? -mean : mean));
}

static void plain_bulyan(const struct trial *trial, const long double *sorted, void *out)
{
	size_t n = trial->n;
	const long double exact = sorted[(n - 1) / 2] / 2 + sorted[n / 2] / 2;
	const double median = (double)sorted[(n - 1) / 2] / 2 + (double)sorted[n / 2] / 2;

	for (; n > 1 && n + 2 * trial->method.hostile > trial->n; n--)
		if (fl_dtype_is_float(trial->dtype))
			sorted += (double)sorted[n - 1] - median < median - (double)sorted[0];
		else
			sorted += sorted[n - 1] - exact < exact - sorted[0];
	plain_mean(trial->dtype, sorted, NULL, n, out);
}

static void plain_in_order(const struct trial *trial, long double *values, void *out)
{
	const size_t n = trial->n;
	size_t dropped = (n - 1) / 2;

	for (size_t r = 0; r < n; r++)
		if (isnan(values[r])) {
			fl_dtype_store(trial->dtype, out, NAN);
			return;
		}
	qsort(values, n, sizeof(*values), ascending);
	if (rule_is(trial, "trimmed"))
		dropped = (size_t)floor(trial->method.trim * (double)n);
	if (rule_is(trial, "bulyan"))
		plain_bulyan(trial, values, out);
	else if (rule_is(trial, "min") || rule_is(trial, "max"))
		plain_mean(trial->dtype, &values[rule_is(trial, "min") ? 0 : n - 1], NULL, 1, out);
	else
		plain_mean(trial->dtype, values + dropped, NULL, n - 2 * dropped, out);
}

static void plain_fold(const struct trial *trial, size_t element, void *out)
{
	uint64_t bits = rule_is(trial, "and") ? UINT64_MAX : 0;
	double sum = -0.0;

	for (size_t r = 0; r < trial->n; r++) {
		const uint64_t next = fl_dtype_load_integer(trial->dtype, cell(trial, r, element));

		sum += fl_dtype_load(trial->dtype, cell(trial, r, element));
		bits = rule_is(trial, "and") ? bits & next :
		       rule_is(trial, "or")  ? bits | next :
		       rule_is(trial, "xor") ? bits ^ next :
					       bits + next;
	}
	if (fl_dtype_is_float(trial->dtype))
		fl_dtype_store(trial->dtype, out, sum);
	else
		fl_dtype_store_integer(trial->dtype, out, bits);
}

static void plain(const struct trial *trial, size_t element, void *out)
{
	const unsigned traits = trial->method.rule->traits;
	long double values[MOST_INPUTS];

	for (size_t r = 0; r < trial->n; r++)
		values[r] = value_of(trial->dtype, cell(trial, r, element));
	if (traits & FL_RULE_WEIGHTED)
		plain_mean(trial->dtype, values, trial->weights, trial->n, out);
	else if (traits & FL_RULE_BITWISE || rule_is(trial, "sum"))
		plain_fold(trial, element, out);
	else
		plain_in_order(trial, values, out);
}

static bool reduce(const struct trial *trial, void *out, struct fl_fault *fault)
{
	struct fl_reducer *reducer;
	struct fl_error err;

	assert_ok(fl_reducer_new(&reducer, &trial->method, trial->weights, trial->n, &err), &err);

	const bool ok =
		fl_reduce_block(reducer, trial->dtype, trial->rows, trial->count, out, fault);

	fl_reducer_free(reducer);
	return ok;
}

static void check_result(const struct trial *trial, const char *wanted, char *out)
{
	const size_t size = fl_dtype_size(trial->dtype);
	struct fl_fault fault;

	assert_true(reduce(trial, out, &fault));
	for (size_t i = 0; i < trial->count * size; i++)
		if (wanted[i] != out[i])
			fail_msg("%s of %zu x %s differs at element %zu of %zu",
				 trial->method.rule->name, trial->n, fl_dtype_name(trial->dtype),
				 i / size, trial->count);
}

/* Check each form of the kernels, and finally with the first input as the output. */
static void check_against_plain(struct trial *trial)
{
	const size_t size = fl_dtype_size(trial->dtype);
	char *wanted = fl_alloc(trial->count, size), *got = fl_alloc(trial->count, size);

	make_rows(trial);
	for (size_t i = 0; i < trial->count; i++)
		plain(trial, i, wanted + i * size);
	for (size_t form = 0; fl_kernels_force(form); form++) {
		memset(got, 0x55, trial->count * size);
		check_result(trial, wanted, got);
	}
	check_result(trial, wanted, cell(trial, 0, 0));
	free_rows(trial);
	free(wanted);
	free(got);
}

static void every_rule_and_type_matches_the_reference(void **state)
{
	static const size_t shapes[][2] = { { 1, 37 },	 { 2, 1031 },  { 3, 1 },    { 4, 0 },
					    { 5, 63 },	 { 8, 17 },    { 10, 515 }, { 17, 9 },
					    { 33, 131 }, { 100, 136 }, { 300, 3 } };
	struct fl_error err;

	for (const struct fl_rule *rule = fl_rules; rule->name; rule++)
		for (enum fl_dtype dtype = 0; dtype < FL_DTYPE_COUNT; dtype++)
			for (size_t i = 0; i < FL_COUNT(shapes); i++) {
				struct trial trial = {
					.method = { rule, (double)below(50) / 100, below(3),
						    .wrap = true },
					.dtype = dtype,
					.n = shapes[i][0],
					.count = shapes[i][1],
				};

				if (fl_rule_accepts(rule, dtype, &err) == FL_OK)
					check_against_plain(&trial);
			}
}

static void the_network_sorts_any_number_of_inputs(void **state)
{
	for (size_t n = 1; n <= 70; n++) {
		struct trial trial = { .method = { fl_rule_named("trimmed"),
						   (double)below(50) / 100 },
				       .dtype = FL_I32,
				       .n = n,
				       .count = 40 };

		check_against_plain(&trial);
	}
}

static void check_small_type(const struct fl_kernels *kernels, enum fl_dtype dtype)
{
	const size_t size = fl_dtype_size(dtype), codes = (size_t)1 << 8 * size;
	double wide[8], near[8];
	char row[16], wanted[2];

	for (size_t code = 0; code < codes; code++) {
		const size_t next = code + 1;
		const double value = fl_dtype_load(dtype, &code);
		const double tie = (value + fl_dtype_load(dtype, &next)) / 2;

		for (size_t i = 0; i < 8; i++)
			memcpy(row + i * size, &code, size);
		kernels->widen(wide, row, dtype, 8);
		assert_true(isnan(value) ? isnan(wide[code % 8]) : wide[code % 8] == value);
		assert_int_equal(kernels->fit(wide, 8, dtype), !!isfinite(value));
		for (size_t i = 0; i < 8; i++)
			near[i] = i < 3 ? tie * (1 + ((double)i - 1) * 0x1p-52) : value;
		if (!isfinite(tie))
			continue;
		kernels->narrow(row, near, dtype, 8);
		for (size_t i = 0; i < 4; i++) {
			fl_dtype_store(dtype, wanted, near[i]);
			assert_memory_equal(row + i * size, wanted, size);
		}
	}
}

static void small_floats_round_once_at_every_tie(void **state)
{
	for (enum fl_dtype dtype = FL_F16; dtype <= FL_F8_E5M2; dtype++)
		for (size_t form = 0; fl_kernels_force(form); form++)
			check_small_type(fl_kernels(), dtype);
}

static void distances_are_the_same_in_every_form(void **state)
{
	double rows[10][64], portable[9];

	for (size_t i = 0; i < 10 * 64; i++)
		rows[i / 64][i % 64] = random_normal(&dice);
	for (size_t n = 1; n < 10; n++) {
		double plain_sum = 0;

		memset(portable, 0, sizeof(portable));
		fl_portable_kernels.add_distances(portable, rows[9], (double *)rows, 64, n, 56);
		for (size_t form = 0; fl_kernels_force(form); form++) {
			double totals[9] = { 0 };

			fl_kernels()->add_distances(totals, rows[9], (double *)rows, 64, n, 56);
			assert_memory_equal(portable, totals, sizeof(portable));
		}
		for (size_t i = 0; i < 56; i++)
			plain_sum += (rows[9][i] - rows[n - 1][i]) * (rows[9][i] - rows[n - 1][i]);
		assert_true(fabs(portable[n - 1] - plain_sum) < 1e-12);
	}
}

static void a_square_of_distances_is_four_rows_of_them(void **state)
{
	double rows[8][64], wanted[4][4] = { 0 };

	for (size_t i = 0; i < 8 * 64; i++)
		rows[i / 64][i % 64] = random_normal(&dice);
	for (size_t r = 0; r < 4; r++)
		fl_portable_kernels.add_distances(wanted[r], rows[r], rows[4], 64, 4, 56);
	for (size_t form = 0; fl_kernels_force(form); form++) {
		double got[4][4] = { 0 };

		if (!fl_kernels()->add_distance_square)
			continue;
		fl_kernels()->add_distance_square((double *[]){ got[0], got[1], got[2], got[3] },
						  rows[0], rows[4], 64, 56);
		assert_memory_equal(got, wanted, sizeof(got));
	}
}

/* Shifted bits reach the ends of the logarithm's range, and the folds of the cosine's. */
static void noise_and_steps_are_the_same_in_every_form(void **state)
{
	enum {
		COUNT = 4099
	};
	static double wanted[COUNT], got[COUNT], first[COUNT], second[COUNT];
	static uint64_t bits[2 * COUNT];

	for (size_t i = 0; i < 2 * COUNT; i++)
		bits[i] = (below(8) << 61) +
			  (fl_random_next(&dice) >> below(64)) * (1 - 2 * below(2));
	for (size_t i = 0; i < COUNT; i++) {
		first[i] = random_normal(&dice);
		second[i] = fl_random_unit(&dice);
		wanted[i] = 0.1 * first[i] / (sqrt(second[i]) + 1e-3) +
			    3 * fl_normal_from_bits(bits[2 * i], bits[2 * i + 1]);
	}
	for (size_t form = 0; fl_kernels_force(form); form++) {
		fl_kernels()->adapt(got, first, second, 0.1, 1e-3, COUNT);
		fl_kernels()->add_normals(got, bits, 3, COUNT);
		assert_memory_equal(got, wanted, sizeof(got));
	}
}

static void check_fault(struct trial *trial, double poison)
{
	const size_t input = below(trial->n - 1) + 1, element = below(trial->count - 1);
	char *out = fl_alloc(trial->count, 8);
	struct fl_fault fault;

	make_rows(trial);
	trial->weights[input] = 0;
	fl_dtype_store(trial->dtype, cell(trial, input, element), poison);
	fl_dtype_store(trial->dtype, cell(trial, 0, element + 1), NAN);
	for (size_t form = 0; fl_kernels_force(form); form++) {
		assert_false(reduce(trial, out, &fault));
		assert_int_equal(fault.kind, isnan(poison) || trial->dtype == FL_F8_E4M3 ?
						     FL_FAULT_NAN :
						     FL_FAULT_INFINITE);
		assert_int_equal(fault.input, input);
		assert_int_equal(fault.element, element);
	}
	free_rows(trial);
	free(out);
}

static void the_first_bad_element_and_its_input_are_named(void **state)
{
	static const double poisons[] = { NAN, INFINITY, -INFINITY };

	for (const struct fl_rule *rule = fl_rules; rule->name; rule++)
		for (enum fl_dtype dtype = 0; fl_dtype_is_float(dtype); dtype++)
			for (size_t i = 0;
			     i < 3 && !(rule->traits & (FL_RULE_TAKES_NAN | FL_RULE_BITWISE)); i++)
				check_fault(&(struct trial){ { rule, 0.3, 1 }, dtype, 14, 1100 },
					    poisons[i]);
}

/* Only the columns that all rows make infinite may differ from the result without them. */
static void check_mask(struct trial *trial)
{
	const size_t size = fl_dtype_size(trial->dtype);
	char *wanted = fl_alloc(trial->count, size), *out = fl_alloc(trial->count, size);
	struct fl_fault fault;

	make_rows(trial);
	trial->weights[1] = 0;
	assert_true(reduce(trial, wanted, &fault));
	for (size_t i = below(40); i < trial->count; i += 1 + below(300)) {
		fl_dtype_store(trial->dtype, wanted + i * size, below(2) ? INFINITY : -INFINITY);
		for (size_t r = 0; r < trial->n; r++)
			memcpy(cell(trial, r, i), wanted + i * size, size);
	}
	for (size_t form = 0; fl_kernels_force(form); form++) {
		assert_true(reduce(trial, out, &fault));
		assert_memory_equal(out, wanted, trial->count * size);
	}
	free_rows(trial);
	free(wanted);
	free(out);
}

static void an_infinity_that_all_rows_have_is_kept(void **state)
{
	for (const struct fl_rule *rule = fl_rules; rule->name; rule++)
		for (enum fl_dtype dtype = 0; fl_dtype_is_float(dtype); dtype++)
			if (dtype != FL_F8_E4M3 &&
			    !(rule->traits & (FL_RULE_TAKES_NAN | FL_RULE_BITWISE)))
				check_mask(&(struct trial){
					{ rule, 0.3, 1 }, dtype, 3 + below(12), 1100 });
}

/* Reduce one element from each of three inputs. */
static bool reduce_three(const char *rule, enum fl_dtype dtype, const void *values,
			 const double weights[3], void *out)
{
	struct trial trial = { { fl_rule_named(rule) }, dtype, 3, 1 };
	struct fl_fault fault;

	for (size_t r = 0; r < 3; r++) {
		trial.rows[r] = (const char *)values + r * fl_dtype_size(dtype);
		trial.weights[r] = weights ? weights[r] : 1;
	}
	if (reduce(&trial, out, &fault))
		return true;
	assert_int_equal(fault.kind, FL_FAULT_OVERFLOW);
	return false;
}

static void a_sum_is_refused_only_if_the_whole_overflows(void **state)
{
	int64_t out;

	assert_true(reduce_three("sum", FL_I64, (int64_t[]){ INT64_MAX, 5, -5 }, NULL, &out));
	assert_int_equal(out, INT64_MAX);
	assert_true(reduce_three("sum", FL_I8, (int8_t[]){ -100, -29, 1 }, NULL, &out));
	assert_false(reduce_three("sum", FL_I8, (int8_t[]){ -100, -29, 0 }, NULL, &out));
	assert_false(reduce_three("sum", FL_I64, (int64_t[]){ INT64_MAX, 5, -4 }, NULL, &out));
	assert_false(reduce_three("sum", FL_U64, (uint64_t[]){ UINT64_MAX, 0, 1 }, NULL, &out));
	assert_false(reduce_three("sum", FL_BOOL, (uint8_t[]){ 1, 0, 1 }, NULL, &out));
	assert_false(reduce_three("sum", FL_F32, (float[]){ FLT_MAX, FLT_MAX, 0 }, NULL, &out));
	assert_true(reduce_three("sum", FL_F32, (float[]){ FLT_MAX, INFINITY, 0 }, NULL, &out));
}

static void a_mean_survives_extreme_values_and_weights(void **state)
{
	const double values[] = { 1, 2, 6 };
	double out;

	assert_true(
		reduce_three("mean", FL_F64, (double[]){ DBL_MAX, DBL_MAX, -DBL_MAX }, NULL, &out));
	assert_true(out == DBL_MAX / 3);
	assert_true(reduce_three("mean", FL_F64, values, (double[]){ 0x1p1023, 0x1p1023, 0x1p1023 },
				 &out));
	assert_true(out == 3);
	assert_true(
		reduce_three("mean", FL_F64, values, (double[]){ 5e-324, 5e-324, 5e-324 }, &out));
	assert_true(out == 3);
}

static void a_window_of_huge_values_has_a_finite_mean(void **state)
{
	const double row[8] = { 1, 2, 3, DBL_MAX, 5, 6, 7, -DBL_MAX };
	const struct trial trial = { { fl_rule_named("bulyan"), .hostile = 1 },
				     FL_F64,
				     4,
				     8,
				     .rows = { row, row, row, row } };
	double out[8];

	for (size_t form = 0; fl_kernels_force(form); form++)
		check_result(&trial, (const char *)row, (char *)out);
}

static void long_doubles_keep_their_precision(void **state)
{
	const long double fine = 1 + LDBL_EPSILON, a[] = { fine, NAN }, b[] = { -1, 2 };
	const struct {
		const char *rule;
		long double wanted;
	} cases[] = { { "sum", LDBL_EPSILON }, { "min", -1 }, { "max", fine } };

	for (size_t i = 0; i < FL_COUNT(cases); i++) {
		const struct trial trial = {
			{ fl_long_double_rule(cases[i].rule) }, FL_F64, 2, 4, .rows = { a, b }
		};
		struct fl_fault fault;
		long double out[2];

		assert_true(reduce(&trial, out, &fault));
		assert_true(out[0] == cases[i].wanted && isnan(out[1]));
	}
	assert_null(fl_long_double_rule("xor"));
}

/* Two inputs tie at a half, and a third of next to no weight must break the tie. */
static void an_integer_mean_is_exact_for_any_weights(void **state)
{
	for (int i = 0; i < 300; i++) {
		const int64_t low = (int64_t)fl_random_next(&dice) / 2;
		const double large = ldexp(fl_random_unit(&dice), (int)below(1000));
		const double weights[] = { large, large,
					   ldexp(fl_random_unit(&dice), -60 - (int)below(950)) };
		int64_t out;

		assert_true(reduce_three("mean", FL_I64, (int64_t[]){ low, low + 1, low + 1 },
					 weights, &out));
		assert_int_equal(out, low + 1);
		assert_true(reduce_three("mean", FL_I64, (int64_t[]){ low, low + 1, low }, weights,
					 &out));
		assert_int_equal(out, low);
		assert_true(reduce_three("mean", FL_I64,
					 (int64_t[]){ INT64_MAX, INT64_MAX, INT64_MAX }, weights,
					 &out));
		assert_int_equal(out, INT64_MAX);
	}
}

/* The Krum score of a point on a line, among those that are not `gone`. */
static long double plain_score(const double *points, const bool *gone, size_t n, size_t own,
			       size_t hostile)
{
	long double squares[MOST_INPUTS], score = 0;
	size_t others = 0;

	for (size_t i = 0; i < n; i++)
		if (i != own && !gone[i])
			squares[others++] = (points[i] - points[own]) * (points[i] - points[own]);
	qsort(squares, others, sizeof(*squares), ascending);
	for (size_t i = 0; i < others && (i == 0 || i + hostile + 1 < others); i++)
		score += squares[i];
	return score;
}

static void plain_choice(const struct fl_method *method, const double *points, size_t n,
			 bool *chosen)
{
	const bool rescores = method->rule == fl_rule_named("bulyan"), nobody[MOST_INPUTS] = { 0 };

	for (size_t left = rescores ? n - 2 * method->hostile : method->keep; left; left--) {
		long double best = INFINITY;
		size_t winner = 0;

		for (size_t i = 0; i < n; i++) {
			const long double score = plain_score(points, rescores ? chosen : nobody, n,
							      i, method->hostile);

			if (!chosen[i] && score < best) {
				best = score;
				winner = i;
			}
		}
		chosen[winner] = true;
	}
}

/* Small whole numbers tie often, and the first input must win a tie. */
static void krum_and_bulyan_choose_as_the_reference_does(void **state)
{
	for (int i = 0; i < 300; i++) {
		const struct fl_method method = { fl_rule_named(i % 2 ? "krum" : "bulyan"),
						  .hostile = below(4), .keep = 1 + below(4) };
		const size_t n = fl_method_least_inputs(&method) + below(6);
		double points[20], distances[20 * 20], scores[20];
		bool wanted[20] = { 0 }, chosen[20] = { 0 };

		for (size_t a = 0; a < n; a++) {
			points[a] = (double)below(15);
			for (size_t b = 0; b < a; b++)
				distances[fl_pair(a, b)] =
					(points[a] - points[b]) * (points[a] - points[b]);
		}
		plain_choice(&method, points, n, wanted);
		method.rule->choose(
			&(struct fl_distances){ &method, n, distances, chosen, scores });
		assert_memory_equal(chosen, wanted, sizeof(chosen));
	}
}

/* Sum in double from the nearest neighbour up, since rounding decides between close scores. */
static double rounded_score(const struct fl_distances *distances, size_t own, size_t neighbours)
{
	struct fl_neighbour list[MOST_INPUTS];
	double score = 0;

	fl_list_neighbours(distances, own, list);
	for (size_t i = 0; neighbours > 0; i++)
		if (!distances->chosen[list[i].input]) {
			score += list[i].distance;
			neighbours--;
		}
	return score;
}

static void choose_by_every_score(const struct fl_distances *distances)
{
	for (size_t left = distances->n; left > 2 * distances->method->hostile; left--) {
		const size_t neighbours = fl_krum_neighbours(left, distances->method->hostile);
		size_t winner = distances->n;

		for (size_t i = 0; i < distances->n; i++) {
			if (distances->chosen[i])
				continue;
			distances->scores[i] = rounded_score(distances, i, neighbours);
			if (winner == distances->n ||
			    distances->scores[i] < distances->scores[winner])
				winner = i;
		}
		distances->chosen[winner] = true;
	}
}

static void bulyan_skips_no_score_that_could_win(void **state)
{
	static const double sizes[] = { 0.1, 0.2, 0.3, 0.7, 0, 5e-324, 1e17, 1e308, INFINITY };

	for (int i = 0; i < 300; i++) {
		const struct fl_method method = { fl_rule_named("bulyan"), .hostile = below(6) };
		const size_t n = fl_method_least_inputs(&method) + below(8);
		const size_t kinds = 1 + below(FL_COUNT(sizes));
		double distances[30 * 30], scores[30];
		bool wanted[30] = { 0 }, chosen[30] = { 0 };

		for (size_t pair = 0; pair < fl_pair_count(n); pair++)
			distances[pair] = sizes[below(kinds)];
		choose_by_every_score(
			&(struct fl_distances){ &method, n, distances, wanted, scores });
		fl_bulyan_choose(&(struct fl_distances){ &method, n, distances, chosen, scores });
		assert_memory_equal(chosen, wanted, sizeof(chosen));
	}
}

static void check_recipe(const char *given, const char *wanted)
{
	char *text = fl_strdup(given);
	struct fl_buffer line = { 0 };
	struct fl_record record;
	struct fl_recipe recipe;
	struct fl_error err;

	assert_ok(fl_record_parse(&record, text, FL_KEYS_MAX, &err), &err);
	assert_ok(fl_recipe_from_record(&recipe, &record, &err), &err);
	fl_recipe_put(&line, &recipe);
	assert_string_equal(fl_buffer_text(&line), wanted);
	fl_buffer_free(&line);
	free(text);
}

static void a_recipe_has_one_text_which_reads_back(void **state)
{
	static const char *const texts[][2] = {
		{ "round=3", "op=mean" },
		{ "skip-bad=yes op=trimmed", "op=trimmed trim=0.2 skip-bad=yes" },
		{ "op=krum only=a* dtype=float16", "op=krum hostile=0 keep=1 only.1=a* dtype=F16" },
		{ "noise-seed=7 noise=1e0 clip=2 deltas=yes",
		  "op=mean deltas=yes clip=2 noise=1 noise-seed=7" },
		{ "optimizer=adagrad plain=b",
		  "op=mean optimizer=adagrad rate=0.1 beta1=0 tau=0.001 plain.1=b" },
	};

	for (size_t i = 0; i < FL_COUNT(texts); i++) {
		check_recipe(texts[i][0], texts[i][1]);
		check_recipe(texts[i][1], texts[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_rule_and_type_matches_the_reference),
		cmocka_unit_test(the_network_sorts_any_number_of_inputs),
		cmocka_unit_test(small_floats_round_once_at_every_tie),
		cmocka_unit_test(distances_are_the_same_in_every_form),
		cmocka_unit_test(the_first_bad_element_and_its_input_are_named),
		cmocka_unit_test(an_infinity_that_all_rows_have_is_kept),
		cmocka_unit_test(a_sum_is_refused_only_if_the_whole_overflows),
		cmocka_unit_test(a_mean_survives_extreme_values_and_weights),
		cmocka_unit_test(an_integer_mean_is_exact_for_any_weights),
		cmocka_unit_test(krum_and_bulyan_choose_as_the_reference_does),
		cmocka_unit_test(a_square_of_distances_is_four_rows_of_them),
		cmocka_unit_test(noise_and_steps_are_the_same_in_every_form),
		cmocka_unit_test(a_window_of_huge_values_has_a_finite_mean),
		cmocka_unit_test(long_doubles_keep_their_precision),
		cmocka_unit_test(bulyan_skips_no_score_that_could_win),
		cmocka_unit_test(a_recipe_has_one_text_which_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
