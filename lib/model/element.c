#include "model/element.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

/* Narrower floats are printed as the F32 that they equal. */
static char *print_single(char text[FL_NUMBER_SIZE], double value)
{
	for (int digits = 6; digits <= 9; digits++) {
		snprintf(text, FL_NUMBER_SIZE, "%.*g", digits, value);

		char *comma = strchr(text, ','); /* Some locales print a decimal comma. */

		if (comma)
			*comma = '.';
		if ((float)fl_strtod(text, NULL) == (float)value)
			break;
	}
	return text;
}

char *fl_print_element(char text[FL_NUMBER_SIZE], enum fl_dtype dtype, const void *element)
{
	if (fl_dtype_is_opaque(dtype)) {
		snprintf(text, FL_NUMBER_SIZE, "0x%0*jx", 2 * (int)fl_dtype_size(dtype),
			 (uintmax_t)fl_dtype_load_integer(dtype, element));
		return text;
	}
	if (fl_dtype_kind(dtype) == FL_KIND_SIGNED) {
		snprintf(text, FL_NUMBER_SIZE, "%jd",
			 (intmax_t)fl_dtype_load_integer(dtype, element));
		return text;
	}
	if (!fl_dtype_is_float(dtype))
		return fl_print_u64(text, fl_dtype_load_integer(dtype, element));

	const double value = fl_dtype_load(dtype, element);

	if (isnan(value))
		return memcpy(text, "nan", 4);
	return dtype == FL_F64 ? fl_print_real(text, value) : print_single(text, value);
}

static bool parse_float(const char *text, enum fl_dtype dtype, void *element)
{
	const char *word = text + (*text == '-' || *text == '+');
	double value;

	if (strcasecmp(word, "nan") == 0)
		value = NAN;
	else if (strcasecmp(word, "inf") == 0 || strcasecmp(word, "infinity") == 0)
		value = *text == '-' ? -INFINITY : INFINITY;
	else if (!fl_parse_real(text, &value))
		return false;
	fl_dtype_store(dtype, element, value);
	return !isfinite(value) || isfinite(fl_dtype_load(dtype, element));
}

static bool parse_integer(const char *text, enum fl_dtype dtype, void *element)
{
	const char *digits = text + (*text == '-' || *text == '+');
	uint64_t size;

	/* np.savetxt spells 3 as 3.000000000000000000e+00. */
	if (!fl_parse_u64(digits, &size) &&
	    (*digits == '-' || *digits == '+' || !fl_parse_count(digits, &size)))
		return false;

	const bool is_negative = *text == '-' && size > 0;
	const uint64_t value = is_negative ? -size : size;

	fl_dtype_store_integer(dtype, element, value);
	return fl_dtype_load_integer(dtype, element) == value &&
	       is_negative == (fl_dtype_load(dtype, element) < 0);
}

bool fl_parse_element(const char *text, enum fl_dtype dtype, void *element)
{
	return fl_dtype_is_float(dtype) ? parse_float(text, dtype, element) :
					  parse_integer(text, dtype, element);
}

struct fl_rows fl_tensor_rows(const struct fl_tensor *tensor, char separator)
{
	const bool has_rows = tensor->rank > 1 && fl_dtype_bits(tensor->dtype) >= 8;

	return (struct fl_rows){ has_rows ? tensor->shape[tensor->rank - 1] : 1, separator };
}

void fl_rows_add(struct fl_buffer *text, struct fl_rows rows, enum fl_dtype dtype, uint64_t first,
		 size_t count, const void *elements)
{
	char number[FL_NUMBER_SIZE];

	for (size_t i = 0; i < count; i++) {
		const char *element = (const char *)elements + i * fl_dtype_size(dtype);

		fl_buffer_add_text(text, fl_print_element(number, dtype, element));
		fl_buffer_add_byte(text, (first + i + 1) % rows.length ? rows.separator : '\n');
	}
}
