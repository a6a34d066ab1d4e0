/* Maths functions that give the same bits on every CPU, which glibc's do not. They use only
 * operations that IEEE 754 rounds exactly. sqrt and floor are among those, so use them freely. */
#pragma once
#include <math.h>

/* Both are within 2 units of the last place. */
double fl_log(double x);
double fl_exp(double x);
/* For base >= 0. Whole exponents multiply; others go through fl_exp and fl_log. */
double fl_pow(double base, double exponent);
/* cos(2 pi turns), within 1e-15. An angle in turns, unlike one in radians, reduces exactly. */
double fl_cos_turns(double turns);
/* The standard normal density, and the chance of a value above x, to a relative error of 1e-13. */
double fl_normal_density(double x);
double fl_normal_tail(double x);
/* The tail divided by the density, for x >= 0. It stays exact where both underflow. */
double fl_mills_ratio(double x);

/* NaN stands for a value that is not known, so this supplies a default. */
static inline double fl_if_nan(double value, double otherwise)
{
	return isnan(value) ? otherwise : value;
}
