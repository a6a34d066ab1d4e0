#include "privacy/curve.h"

#include <openssl/ec.h>
#include <openssl/obj_mac.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

static EC_GROUP *group;

static void make_group(void)
{
	fl_must((group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1)));
}

/* Every calculation takes its numbers from such a pool, which wipes them when it is freed. */
static BN_CTX *new_pool(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	BN_CTX *pool = BN_CTX_secure_new();

	pthread_once(&once, make_group);
	fl_must(pool);
	BN_CTX_start(pool);
	return pool;
}

/* A number from the pool: that of `scalar`, or zero. */
static BIGNUM *number(BN_CTX *pool, const struct fl_digest *scalar)
{
	BIGNUM *value = BN_CTX_get(pool);

	fl_must(value && (!scalar || BN_bin2bn(scalar->bytes, FL_DIGEST_SIZE, value)));
	return value;
}

static struct fl_digest scalar_of(const BIGNUM *value)
{
	struct fl_digest scalar;

	fl_must(BN_bn2binpad(value, scalar.bytes, FL_DIGEST_SIZE) == FL_DIGEST_SIZE);
	return scalar;
}

static BIGNUM *random_number(BN_CTX *pool)
{
	BIGNUM *value = number(pool, NULL);

	fl_must(BN_priv_rand_range(value, EC_GROUP_get0_order(group)));
	return value;
}

struct fl_digest fl_scalar_random(void)
{
	BN_CTX *pool = new_pool();
	const struct fl_digest scalar = scalar_of(random_number(pool));

	BN_CTX_free(pool);
	return scalar;
}

/* Multiply `point`, or the generator if that is NULL. False for a point that is not on the curve,
 * and for a product at infinity. */
static bool multiply(struct fl_curve_point *product, const struct fl_digest *scalar,
		     const struct fl_curve_point *point)
{
	BN_CTX *pool = new_pool();
	BIGNUM *factor = number(pool, scalar);
	EC_POINT *given = EC_POINT_new(group), *result = EC_POINT_new(group);

	fl_must(given && result);
	BN_set_flags(factor, BN_FLG_CONSTTIME);

	const bool is_valid =
		(point ? EC_POINT_oct2point(group, given, point->bytes, sizeof(*point), pool) &&
				 EC_POINT_mul(group, result, NULL, given, factor, pool) :
			 EC_POINT_mul(group, result, factor, NULL, NULL, pool)) &&
		EC_POINT_point2oct(group, result, POINT_CONVERSION_UNCOMPRESSED, product->bytes,
				   sizeof(*product), pool) == sizeof(*product);

	EC_POINT_free(given);
	EC_POINT_clear_free(result);
	BN_CTX_free(pool);
	return is_valid;
}

bool fl_point_of(struct fl_curve_point *point, const struct fl_digest *scalar)
{
	return multiply(point, scalar, NULL);
}

/* A valid point is its own product with 1, which also rules out any second spelling of it. */
bool fl_point_is_valid(const struct fl_curve_point *point)
{
	struct fl_curve_point same;

	return multiply(&same, &(struct fl_digest){ { [FL_DIGEST_SIZE - 1] = 1 } }, point) &&
	       memcmp(&same, point, sizeof(same)) == 0;
}

bool fl_point_agree(struct fl_digest *secret, const struct fl_digest *scalar,
		    const struct fl_curve_point *point)
{
	struct fl_curve_point product = { 0 };
	const bool is_valid = multiply(&product, scalar, point);

	memcpy(secret, product.bytes + 1, sizeof(*secret)); /* Its x. */
	OPENSSL_cleanse(&product, sizeof(product));
	return is_valid;
}

void fl_shamir_split(const struct fl_digest *secret, size_t threshold, struct fl_digest *shares,
		     size_t count)
{
	BN_CTX *pool = new_pool();
	BIGNUM **coefficients = fl_alloc(threshold, sizeof(BIGNUM *)), *value = number(pool, NULL);

	for (size_t i = 0; i < threshold; i++)
		coefficients[i] = i ? random_number(pool) : number(pool, secret);
	for (size_t place = 0; place < count; place++) {
		BN_zero(value);
		for (size_t i = threshold; i-- > 0;)
			fl_must(BN_mul_word(value, place + 1) &&
				BN_mod_add(value, value, coefficients[i],
					   EC_GROUP_get0_order(group), pool));
		shares[place] = scalar_of(value);
	}
	free(coefficients);
	BN_CTX_free(pool);
}

/* Lagrange's weight of holder h at x = 0: the product of x[k] / (x[k] - x[h]) over the others. */
static BIGNUM *weight_of(BN_CTX *pool, const size_t *places, size_t threshold, size_t h)
{
	const BIGNUM *order = EC_GROUP_get0_order(group);
	BIGNUM *above = number(pool, NULL), *below = number(pool, NULL);
	bool is_negative = false;

	fl_must(BN_one(above) && BN_one(below));
	for (size_t k = 0; k < threshold; k++) {
		is_negative ^= places[k] < places[h];
		fl_must(k == h || (BN_mul_word(above, places[k] + 1) &&
				   BN_mul_word(below, FL_MAX(places[k], places[h]) -
							      FL_MIN(places[k], places[h]))));
	}
	BN_set_negative(above, is_negative);
	fl_must(BN_mod_inverse(below, below, order, pool) &&
		BN_mod_mul(above, above, below, order, pool));
	return above;
}

void fl_shamir_combine(const size_t *places, const struct fl_digest *const *shares,
		       size_t threshold, struct fl_digest *secrets, size_t count)
{
	BN_CTX *pool = new_pool();
	const BIGNUM *order = EC_GROUP_get0_order(group);
	BIGNUM **weights = fl_alloc(threshold, sizeof(BIGNUM *));
	BIGNUM *sum = number(pool, NULL), *term = number(pool, NULL);

	for (size_t h = 0; h < threshold; h++)
		weights[h] = weight_of(pool, places, threshold, h);
	for (size_t i = 0; i < count; i++) {
		BN_zero(sum);
		for (size_t h = 0; h < threshold; h++)
			fl_must(BN_bin2bn(shares[h][i].bytes, FL_DIGEST_SIZE, term) &&
				BN_mul(term, term, weights[h], pool) &&
				BN_mod_add(sum, sum, term, order, pool));
		secrets[i] = scalar_of(sum);
	}
	free(weights);
	BN_CTX_free(pool);
}
