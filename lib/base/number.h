/* Numbers as text, whatever the locale. Parsers take the whole string or nothing. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define FL_NUMBER_SIZE 32 /* Holds any number printed here, and its NUL. */

/* A finite decimal number: no hexadecimal, no nan or inf, no padding. */
bool fl_parse_real(const char *text, double *value);
/* strtod in the C locale. */
double fl_strtod(const char *text, char **end);
/* Digits only. */
bool fl_parse_u64(const char *text, uint64_t *value);
/* A whole number from 0 to 2^53, as tables spell it: 1200, 1200.0 or 1.2e3. */
bool fl_parse_count(const char *text, uint64_t *value);
/* Seconds, or a number with ms, s, m, h or d. Never negative. */
bool fl_parse_time(const char *text, double *seconds);
/* Bytes, or a number with K, M, G or T (powers of 1024). */
bool fl_parse_size(const char *text, uint64_t *bytes);
/* yes, true, on, y, t or 1, and their opposites, in any letter case. */
bool fl_parse_yes(const char *text, bool *yes);

/* Both return `text`. A real gets the fewest digits, from 15, that read back the same. */
char *fl_print_real(char text[FL_NUMBER_SIZE], double value);
char *fl_print_u64(char text[FL_NUMBER_SIZE], uint64_t value);
