/* The quantiser's error and bias, and the kernels of packs in every form. */
#include <math.h>
#include <string.h>

#include "reduce/kernel/kernels.h"
#include "reduce/pack/eden.h"
#include "unit.h"

static struct fl_random dice = { 20 };

static void round_trip(double *decoded, const double *values, size_t count, unsigned bits,
		       uint64_t seed)
{
	unsigned char bytes[FL_EDEN_BYTES(FL_EDEN_BLOCK, 4)];

	memcpy(decoded, values, count * sizeof(*values));
	assert_true(fl_eden_encode(bytes, decoded, count, bits, fl_random_stream(seed, 0)));
	fl_eden_decode(decoded, bytes, count, bits, fl_random_stream(seed, 0));
}

static void the_error_is_the_same_for_any_distribution(void **state)
{
	static const double wanted[] = { [1] = 0.57, [2] = 0.133, [4] = 0.0096 };
	static double values[FL_EDEN_BLOCK], decoded[FL_EDEN_BLOCK];

	for (unsigned bits = 1; bits <= 4; bits *= 2)
		for (int power = 1; power <= 5; power += 2) {
			double error = 0, size = 0;

			for (uint64_t seed = 0; seed < 8; seed++) {
				for (size_t i = 0; i < FL_EDEN_BLOCK; i++)
					values[i] = 1e-5 * pow(random_normal(&dice), power);
				round_trip(decoded, values, FL_EDEN_BLOCK, bits, seed);
				for (size_t i = 0; i < FL_EDEN_BLOCK; i++) {
					error += pow(decoded[i] - values[i], 2);
					size += pow(values[i], 2);
				}
			}
			assert_true(fabs(error / size / wanted[bits] - 1) < 0.05);
		}
}

static void a_sparse_block_has_no_bias(void **state)
{
	const double values[1024] = { 1, 0.5 };
	double decoded[1024];

	for (unsigned bits = 1; bits <= 4; bits *= 2) {
		double mean[1024] = { 0 }, error = 0;

		for (uint64_t seed = 0; seed < 500; seed++) {
			round_trip(decoded, values, 1024, bits, seed);
			for (size_t i = 0; i < 1024; i++)
				mean[i] += decoded[i] / 500;
		}
		for (size_t i = 0; i < 1024; i++)
			error += pow(mean[i] - values[i], 2);
		assert_true(sqrt(error / 1.25) < 0.05);
	}
}

static void every_size_of_block_is_the_same_in_every_form(void **state)
{
	static double values[FL_EDEN_BLOCK], wanted[FL_EDEN_BLOCK], got[FL_EDEN_BLOCK];

	for (size_t count = FL_EDEN_LEAST; count <= FL_EDEN_BLOCK; count *= 2) {
		for (size_t i = 0; i < count; i++)
			values[i] = count == 128 ? 0 : random_normal(&dice);
		for (size_t form = 0; fl_kernels_force(form); form++) {
			round_trip(form ? got : wanted, values, count, 2, count);
			assert_memory_equal(form ? got : wanted, wanted, count * sizeof(*got));
		}
		assert_true((wanted[1] == 0) == (count == 128));
	}
}

static void planes_hold_zigzagged_differences(void **state)
{
	static unsigned char planes[8 * FL_FRAME];
	_Alignas(FL_VECTOR) unsigned char origin[8 * 128], elements[8 * 128], back[8 * 128];

	for (size_t form = 0; fl_kernels_force(form); form++)
		for (size_t width = 1; width <= 8; width *= 2) {
			for (size_t i = 0; i < sizeof(origin); i++) {
				origin[i] = i < width ? 0 : (unsigned char)fl_random_next(&dice);
				elements[i] =
					i < width ? 255 : (unsigned char)fl_random_next(&dice);
			}
			fl_kernels()->split_planes(planes, elements, origin, width, 128);
			for (size_t plane = 0; plane < width; plane++)
				assert_int_equal(planes[plane * FL_FRAME], plane == 0);
			fl_kernels()->join_planes(back, planes, origin, width, 128);
			assert_memory_equal(back, elements, 128 * width);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_error_is_the_same_for_any_distribution),
		cmocka_unit_test(a_sparse_block_has_no_bias),
		cmocka_unit_test(every_size_of_block_is_the_same_in_every_form),
		cmocka_unit_test(planes_hold_zigzagged_differences),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
