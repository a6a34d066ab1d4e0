#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/checksum.h"
#include "base/crc32.h"
#include "base/maths.h"
#include "base/number.h"
#include "base/random.h"
#include "base/text.h"
#include "unit.h"

static void maths_agree_with_glibc(void **state)
{
	struct fl_random random = fl_random_stream(1, 0);

	for (int i = 0; i < 100000; i++) {
		const double unit = fl_random_unit(&random), power = 1400 * unit - 700;
		const double x = i % 2 ? exp(power) : 0.5 + unit;

		assert_true(fabs(fl_log(x) - log(x)) <= 2 * DBL_EPSILON * fabs(log(x)));
		assert_true(fabs(fl_exp(power) - exp(power)) <= 2 * DBL_EPSILON * exp(power));
		assert_true(fabsl(fl_cos_turns(unit) - cosl(2 * M_PIl * unit)) <= 1e-15);
		assert_true(fabs(fl_pow(unit, 2.5) / pow(unit, 2.5) - 1) <= 1e-13);
	}
	assert_true(fl_log(1) == 0 && fl_log(0) == -INFINITY && isnan(fl_log(-1)));
	assert_true(fabs(fl_log(5e-324) - log(5e-324)) < 1e-12);
	assert_true(fl_exp(0) == 1 && fl_exp(-1000) == 0 && isinf(fl_exp(1000)));
	assert_true(fl_pow(3, 4) == 81 && fl_pow(0, 0) == 1 && fl_pow(0, 0.5) == 0);
}

static void reals_read_back_exactly(void **state)
{
	struct fl_random random = fl_random_stream(2, 0);
	char text[FL_NUMBER_SIZE];
	double value, read;

	for (int i = 0; i < 20000; i++) {
		const uint64_t bits = fl_random_next(&random);

		memcpy(&value, &bits, sizeof(value));
		assert_int_equal(fl_parse_real(fl_print_real(text, value), &read),
				 !!isfinite(value));
		assert_true(!isfinite(value) || read == value);
		snprintf(text, sizeof(text), "%.*f", i % 14, fl_random_unit(&random) * 1e4);
		assert_true(fl_parse_real(text, &read) && read == strtod(text, NULL));
	}
	assert_string_equal(fl_print_real(text, 0.1), "0.1");
}

static void number_parsers_take_all_or_nothing(void **state)
{
	static const char *const bad[] = {
		"", ".", "1 ", " 1", "0x10", "nan", "inf", "1e999", "1,5"
	};
	uint64_t whole;
	double real;

	for (size_t i = 0; i < FL_COUNT(bad); i++)
		assert_false(fl_parse_real(bad[i], &real) || fl_parse_count(bad[i], &whole) ||
			     fl_parse_time(bad[i], &real) || fl_parse_size(bad[i], &whole));
	assert_true(fl_parse_count("1.2e3", &whole) && whole == 1200);
	assert_false(fl_parse_count("1.5", &whole) || fl_parse_count("-1", &whole));
	assert_true(fl_parse_u64("18446744073709551615", &whole) && whole == UINT64_MAX);
	assert_false(fl_parse_u64("18446744073709551616", &whole));
	assert_true(fl_parse_time("500ms", &real) && real == 0.5);
	assert_true(fl_parse_time("1.5h", &real) && real == 5400);
	assert_true(fl_parse_size("2M", &whole) && whole == 2 << 20);
}

static void ids_sort_naturally(void **state)
{
	static const char *const ids[] = { "",	 "-", "0",  "2",   "007", "7",
					   "10", "a", "a2", "a2b", "a10", "b" };

	for (size_t i = 0; i < FL_COUNT(ids); i++)
		for (size_t j = 0; j < FL_COUNT(ids); j++) {
			const int order = fl_natural_compare(ids[i], ids[j]);

			assert_int_equal((order > 0) - (order < 0), (i > j) - (i < j));
		}
}

static void an_id_stays_inside_its_folder(void **state)
{
	char *path = fl_path_expand("out/{id}/{id}.pt", "{id}", "../a b%");

	assert_string_equal(path, "out/%2E.%2Fa%20b%25/%2E.%2Fa%20b%25.pt");
	free(path);
}

static void a_checksum_is_the_same_in_parts(void **state)
{
	static char bytes[5000];
	struct fl_hasher *hasher = fl_hasher_new(0);

	assert_int_equal(fl_checksum("", 0, 0), 0x2d06800538d394c2);
	for (size_t size = 0; size < sizeof(bytes); size += 37) {
		bytes[size] = (char)size;
		fl_hasher_reset(hasher, size % 3);
		fl_hasher_add(hasher, bytes, size / 3);
		fl_hasher_add(hasher, bytes + size / 3, size - size / 3);
		assert_int_equal(fl_hasher_value(hasher), fl_checksum(bytes, size, size % 3));
	}
	fl_hasher_free(hasher);
}

static void a_crc_is_that_of_zlib_at_any_length_and_alignment(void **state)
{
	static unsigned char bytes[1200];
	struct fl_random random = { 32 };

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (unsigned char)fl_random_next(&random);
	for (uInt size = 0; size < 1100; size++) {
		const uint32_t before = (uint32_t)fl_random_next(&random) * (size % 2);
		const unsigned char *start = bytes + size % 67;

		assert_int_equal(fl_crc32(before, start, size), crc32(before, start, size));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(maths_agree_with_glibc),
		cmocka_unit_test(reals_read_back_exactly),
		cmocka_unit_test(number_parsers_take_all_or_nothing),
		cmocka_unit_test(ids_sort_naturally),
		cmocka_unit_test(an_id_stays_inside_its_folder),
		cmocka_unit_test(a_checksum_is_the_same_in_parts),
		cmocka_unit_test(a_crc_is_that_of_zlib_at_any_length_and_alignment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
