#include "base/maths.h"

#include <stdint.h>
#include <string.h>

/* ln 2 in two parts; the first has so few bits that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* x = 2^k (1 + f) with 1 + f near 1, and ln(1 + f) = 2 atanh(s) for s = f / (2 + f). */
double fl_log(double x)
{
	static const double odd_reciprocals[] = {
		2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,	2.0 / 11,
		2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21
	};
	const uint64_t root_half = 0x3fe6a09e667f3bcd;
	uint64_t bits;
	double series = 0, k = 0;

	if (!(x > 0) || isinf(x))
		return x == 0 ? -INFINITY : x < 0 ? NAN : x;
	if (x < 0x1p-1022) {
		x *= 0x1p54;
		k = -54;
	}
	memcpy(&bits, &x, sizeof(bits));
	const int64_t exponent = (int64_t)(bits - root_half) >> 52;

	bits -= (uint64_t)exponent << 52;
	memcpy(&x, &bits, sizeof(x));
	k += (double)exponent;

	const double f = x - 1, s = f / (2 + f);

	for (int i = 9; i >= 0; i--)
		series = (series + odd_reciprocals[i]) * (s * s);
	return k * LN2_HIGH + (f - (s * (f - series) - k * LN2_LOW));
}

/* x = k ln 2 + r with |r| <= 0.35, where Taylor's series is done after 14 terms. */
double fl_exp(double x)
{
	double series = 1;

	if (!(x > -746 && x < 710))
		return x < 0 ? 0 : x * INFINITY;

	const double k = floor(x * M_LOG2E + 0.5), r = (x - k * LN2_HIGH) - k * LN2_LOW;

	for (int n = 14; n > 0; n--)
		series = 1 + series * r / n;
	return ldexp(series, (int)k);
}

double fl_pow(double base, double exponent)
{
	double power = 1;

	if (!(exponent >= 0 && exponent < 0x1p32) || (double)(uint32_t)exponent != exponent)
		return base == 1 ? 1 : fl_exp(exponent * fl_log(base));
	for (uint32_t n = (uint32_t)exponent; n; n >>= 1) {
		if (n & 1)
			power *= base;
		base *= base;
	}
	return power;
}

/* cos(2 pi t) = sin(x) for x = 2 pi (1/4 - |t|) and |t| <= 1/2. Sum Taylor's series of sin. */
double fl_cos_turns(double turns)
{
	static const double steps[] = { 1.0 / 6,   1.0 / 20,  1.0 / 42,	 1.0 / 72,
					1.0 / 110, 1.0 / 156, 1.0 / 210, 1.0 / 272,
					1.0 / 342, 1.0 / 420, 1.0 / 506 };
	const double x = 2 * M_PI * (0.25 - fabs(turns - floor(turns + 0.5)));
	double series = 1;

	for (int i = 10; i >= 0; i--)
		series = 1 - series * (x * x * steps[i]);
	return x * series;
}

double fl_normal_density(double x)
{
	return fl_exp(-x * x / 2) * (M_2_SQRTPI * M_SQRT1_2 / 2);
}

/* Near 0, the chance between 0 and x is the density times x + x^3/3 + x^5/(3*5) + ... Further out,
 * Laplace's continued fraction 1/(x + 1/(x + 2/(x + ...))) converges sooner. */
double fl_mills_ratio(double x)
{
	double sum = 0, term = x, denominator = x;

	if (x < 2.5) {
		for (int n = 3; sum + term > sum; n += 2) {
			sum += term;
			term *= x * x / n;
		}
		return 0.5 / fl_normal_density(x) - sum;
	}
	for (int n = 10 + (int)(450 / (x * x)); n > 0; n--)
		denominator = x + n / denominator;
	return 1 / denominator;
}

double fl_normal_tail(double x)
{
	const double tail = fl_normal_density(x) * fl_mills_ratio(fabs(x));

	return x < 0 ? 1 - tail : tail;
}
