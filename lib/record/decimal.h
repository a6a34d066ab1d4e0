/* Numbers as spreadsheets of any country write them: 1,5 and 1.234,5 and 1 234.5. */
#pragma once
#include "base/error.h"

/* A set of decimal marks. */
enum fl_marks {
	FL_MARK_POINT = 1,
	FL_MARK_COMMA = 2,
	FL_MARK_EITHER = 3
};

/* The decimal marks that `text` can be read with. 1,234 allows either; 12 and words give 0. */
unsigned fl_decimal_marks(const char *text);
/* Rewrite in place a number whose decimal mark is `mark`, with a point and no thousands marks. */
void fl_decimal_rewrite(char *text, enum fl_marks mark);
/* FL_EDATA, for a number that allows either mark where nothing tells which is meant. */
enum fl_code fl_decimal_refuse(const char *key, const char *text, struct fl_error *err) FL_MUST_USE;
