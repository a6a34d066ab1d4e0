#include <math.h>

#include "base/random.h"
#include "model/element.h"
#include "unit.h"

static const enum fl_dtype narrow_floats[] = { FL_F16, FL_BF16, FL_F8_E4M3, FL_F8_E5M2 };

static uint64_t stored(enum fl_dtype dtype, double value)
{
	uint64_t code = 0;

	fl_dtype_store(dtype, &code, value);
	return code;
}

static double loaded(enum fl_dtype dtype, uint64_t code)
{
	return fl_dtype_load(dtype, &code);
}

static void floats_have_their_published_limits(void **state)
{
	assert_true(loaded(FL_F16, 0x3c00) == 1 && loaded(FL_F16, 0x7bff) == 65504);
	assert_true(loaded(FL_F16, 1) == 0x1p-24 && loaded(FL_F16, 0xfc00) == -INFINITY);
	assert_true(loaded(FL_BF16, 0x3f80) == 1 && loaded(FL_BF16, 1) == 0x1p-133);
	assert_true(loaded(FL_F8_E4M3, 0x7e) == 448 && loaded(FL_F8_E4M3, 1) == 0x1p-9);
	assert_true(isnan(loaded(FL_F8_E4M3, 0xff)) && isnan(loaded(FL_F8_E5M2, 0x7d)));
	assert_true(loaded(FL_F8_E5M2, 0x7b) == 57344 && loaded(FL_F8_E5M2, 0x7c) == INFINITY);
	assert_int_equal(stored(FL_F16, 65519.99), 0x7bff);
	assert_int_equal(stored(FL_F16, 65520), 0x7c00);
	assert_int_equal(stored(FL_BF16, -1e300), 0xff80);
	assert_int_equal(stored(FL_F8_E4M3, 464), 0x7e);
	assert_int_equal(stored(FL_F8_E4M3, -INFINITY), 0x7f);
	assert_int_equal(stored(FL_F16, -NAN), 0x7e00);
	assert_int_equal(stored(FL_F32, -NAN), 0x7fc00000);
}

/* A double's last bit beside a tie would be lost by rounding to F32 first. */
static void every_narrow_float_rounds_once_with_ties_to_even(void **state)
{
	for (size_t i = 0; i < FL_COUNT(narrow_floats); i++) {
		const enum fl_dtype dtype = narrow_floats[i];
		const uint64_t sign = (uint64_t)1 << (8 * fl_dtype_size(dtype) - 1);

		for (uint64_t code = 0; isfinite(loaded(dtype, code + 1)); code++) {
			const double low = loaded(dtype, code),
				     tie = (low + loaded(dtype, code + 1)) / 2;

			assert_int_equal(stored(dtype, low), code);
			assert_int_equal(stored(dtype, -low), code | sign);
			assert_int_equal(stored(dtype, nextafter(tie, 0)), code);
			assert_int_equal(stored(dtype, tie), code + code % 2);
			assert_int_equal(stored(dtype, nextafter(tie, INFINITY)), code + 1);
		}
	}
}

static void integers_round_to_even_and_stop_at_their_ends(void **state)
{
	assert_int_equal(stored(FL_I32, 2.5), 2);
	assert_int_equal(stored(FL_I8, -3.5), 0xfc);
	assert_int_equal(stored(FL_I8, 127.5), 0x7f);
	assert_int_equal(stored(FL_I8, -1e9), 0x80);
	assert_int_equal(stored(FL_U8, 255.5), 0xff);
	assert_int_equal(stored(FL_U16, -1), 0);
	assert_int_equal(stored(FL_I64, 0x1p63), INT64_MAX);
	assert_int_equal(stored(FL_U64, 0x1p64), UINT64_MAX);
	assert_int_equal(stored(FL_I64, NAN), 0);
	assert_int_equal(stored(FL_BOOL, 0.5), 0);
	assert_int_equal(stored(FL_BOOL, 256), 1);
	assert_true(loaded(FL_I16, 0xffff) == -1 && loaded(FL_U64, UINT64_MAX) == 0x1p64);
}

static void every_type_reads_back_what_it_prints(void **state)
{
	struct fl_random random = fl_random_stream(1, 0);
	char text[FL_NUMBER_SIZE];

	for (int i = 0; i < 30000; i++) {
		const enum fl_dtype dtype = (enum fl_dtype)(i % FL_DTYPE_COUNT);
		const unsigned bits = dtype == FL_BOOL ? 1 : 8 * (unsigned)fl_dtype_size(dtype);
		const uint64_t code = fl_random_next(&random) >> (64 - bits);
		uint64_t read = 0;

		assert_true(fl_parse_element(fl_print_element(text, dtype, &code), dtype, &read));
		assert_int_equal(read, isnan(loaded(dtype, code)) ? stored(dtype, NAN) : code);
	}
}

static void a_number_that_a_type_cannot_hold_is_refused(void **state)
{
	static const struct {
		enum fl_dtype dtype;
		const char *text;
	} cases[] = {
		{ FL_U8, "256" },
		{ FL_U64, "-1" },
		{ FL_I8, "-129" },
		{ FL_I32, "1.5" },
		{ FL_I64, "9223372036854775808" },
		{ FL_I64, "-9223372036854775809" },
		{ FL_I32, "--1" },
		{ FL_I32, "nan" },
		{ FL_BOOL, "2" },
		{ FL_F16, "70000" },
		{ FL_F64, "1e999" },
		{ FL_F64, "0x10" },
		{ FL_F32, "" },
	};
	uint64_t element;

	for (size_t i = 0; i < FL_COUNT(cases); i++)
		assert_false(fl_parse_element(cases[i].text, cases[i].dtype, &element));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(floats_have_their_published_limits),
		cmocka_unit_test(every_narrow_float_rounds_once_with_ties_to_even),
		cmocka_unit_test(integers_round_to_even_and_stop_at_their_ends),
		cmocka_unit_test(every_type_reads_back_what_it_prints),
		cmocka_unit_test(a_number_that_a_type_cannot_hold_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
