#include "privacy/ledger.h"

#include <endian.h>
#include <math.h>
#include <openssl/hmac.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "privacy/ledger_key.h"
#include "record/field.h"

struct fl_ledger {
	struct fl_ledger_file file;
	struct fl_digest secret;

	/* The last epsilon that was computed, for a charge that would follow `priced_count`. */
	struct fl_stored_charge priced;
	size_t priced_count;
};

static enum fl_code read_secret(struct fl_ledger *ledger, struct fl_error *err)
{
	return fl_ledger_key_read(ledger->file.path, &ledger->file.key_check, &ledger->secret, err);
}

static enum fl_code open_or_create(struct fl_ledger *ledger, double epsilon, double delta,
				   struct fl_ledger_mark seen, struct fl_error *err)
{
	char numbers[4][FL_NUMBER_SIZE];
	const char *path = ledger->file.path;

	if (fl_check_budget(epsilon, delta, FL_EUSAGE, err) != FL_OK)
		return fl_fail_at(err, "%s", path);

	const bool has_existed = seen.id || fl_ledger_key_exists(path);
	const enum fl_code code = fl_ledger_file_catch_up(
		&ledger->file, has_existed ? FL_LOG_WRITE : FL_LOG_CREATE, err);

	if (code != FL_OK && !(code == FL_ENOINPUT && has_existed))
		return code;
	if (!ledger->file.id && has_existed)
		return fl_fail(
			err, FL_ENOINPUT,
			"%s: the ledger has gone, and a new one would forget what was spent; "
			"restore it",
			path);
	if (!ledger->file.id)
		FL_TRY(fl_ledger_file_create(&ledger->file, epsilon, delta, err));
	if (seen.id && seen.id != ledger->file.id)
		return fl_fail(err, FL_EDATA, "%s: this is not the ledger that was used before",
			       path);
	FL_TRY(fl_ledger_check_mark(ledger, seen, err));
	if (ledger->file.epsilon != epsilon || ledger->file.delta != delta)
		return fl_fail(
			err, FL_EDATA, "%s: its budget is epsilon %s at delta %s, not %s at %s",
			path, fl_print_real(numbers[0], ledger->file.epsilon),
			fl_print_real(numbers[1], ledger->file.delta),
			fl_print_real(numbers[2], epsilon), fl_print_real(numbers[3], delta));
	/* A killed writer may not have synced the head, which must be durable before the key is. */
	FL_TRY(fl_log_commit(&ledger->file.log, true, err));
	return read_secret(ledger, err);
}

enum fl_code fl_ledger_open(struct fl_ledger **ledger, const char *path, double epsilon,
			    double delta, struct fl_ledger_mark seen, struct fl_error *err)
{
	*ledger = fl_alloc(1, sizeof(**ledger));
	fl_ledger_file_init(&(*ledger)->file, path);

	const enum fl_code code = open_or_create(*ledger, epsilon, delta, seen, err);

	fl_log_release(&(*ledger)->file.log);
	if (code != FL_OK) {
		fl_ledger_close(*ledger);
		*ledger = NULL;
	}
	return code;
}

void fl_ledger_close(struct fl_ledger *ledger)
{
	if (!ledger)
		return;
	fl_ledger_file_close(&ledger->file);
	OPENSSL_cleanse(&ledger->secret, sizeof(ledger->secret));
	free(ledger);
}

enum fl_code fl_ledger_check_mark(const struct fl_ledger *ledger, struct fl_ledger_mark seen,
				  struct fl_error *err)
{
	return seen.id == ledger->file.id ?
		       fl_ledger_file_check_mark(&ledger->file, seen.end, err) :
		       FL_OK;
}

struct fl_ledger_mark fl_ledger_mark(const struct fl_ledger *ledger)
{
	return (struct fl_ledger_mark){ ledger->file.id, ledger->file.log.end };
}

void fl_put_ledger_mark(struct fl_buffer *line, struct fl_ledger_mark mark)
{
	fl_put_checksum(line, "ledger", mark.id);
	fl_put_u64(line, "ledger_bytes", mark.end.offset);
	fl_put_checksum(line, "ledger_xxh3", mark.end.chain);
}

struct fl_ledger_mark fl_ledger_mark_of(const struct fl_record *record)
{
	struct fl_ledger_mark mark;
	struct fl_error unused;

	if (fl_field_checksum(record, "ledger", FL_REQUIRED, &mark.id, &unused) != FL_OK ||
	    fl_field_count(record, "ledger_bytes", FL_REQUIRED, INT64_MAX, &mark.end.offset,
			   &unused) != FL_OK ||
	    fl_field_checksum(record, "ledger_xxh3", FL_REQUIRED, &mark.end.chain, &unused) !=
		    FL_OK)
		return (struct fl_ledger_mark){ 0 };
	return mark;
}

double fl_ledger_spent(const struct fl_ledger *ledger)
{
	return fl_ledger_file_spent(&ledger->file);
}

/* The charges as groups of like rounds, and then `more`. The caller frees them. */
static struct fl_noisy_rounds *groups_with(const struct fl_ledger *ledger,
					   struct fl_noisy_rounds more, size_t *count)
{
	struct fl_noisy_rounds *groups = fl_resize(NULL, ledger->file.count + 1, sizeof(*groups));
	size_t n = 0;

	for (size_t i = 0; i < ledger->file.count; i++) {
		const struct fl_stored_charge *charge = &ledger->file.charges[i];

		if (!n || groups[n - 1].sample_rate != charge->sample_rate ||
		    groups[n - 1].noise != charge->noise)
			groups[n++] =
				(struct fl_noisy_rounds){ charge->sample_rate, charge->noise };
		groups[n - 1].count++;
	}
	groups[n] = more;
	*count = n + 1;
	return groups;
}

static double epsilon_after(const struct fl_ledger *ledger, const struct fl_charge *charge,
			    uint64_t rounds)
{
	const struct fl_noisy_rounds more = { charge->sample_rate, charge->noise, rounds };
	size_t count;
	struct fl_noisy_rounds *groups = groups_with(ledger, more, &count);
	const double epsilon = fl_epsilon_of(groups, count, ledger->file.delta);

	free(groups);
	return epsilon;
}

uint32_t fl_ledger_affordable(const struct fl_ledger *ledger, const struct fl_charge *charge,
			      uint32_t most)
{
	uint64_t allowed = 0, refused = (uint64_t)most + 1;

	for (uint64_t tried = most; tried > allowed; tried = (allowed + refused) / 2)
		*(epsilon_after(ledger, charge, tried) <= ledger->file.epsilon ? &allowed :
										 &refused) = tried;
	return (uint32_t)allowed;
}

double fl_ledger_calibrate(const struct fl_ledger *ledger, double sample_rate, uint32_t rounds)
{
	const struct fl_noisy_rounds more = { sample_rate, .count = rounds };
	size_t count;
	struct fl_noisy_rounds *groups = groups_with(ledger, more, &count);
	const double noise =
		fl_calibrate_noise(groups, count, ledger->file.delta, ledger->file.epsilon);

	free(groups);
	return noise;
}

/* Leave the epsilon after the charge in `priced`, and refuse one that is over the budget. */
static enum fl_code price(struct fl_ledger *ledger, const struct fl_charge *charge,
			  struct fl_error *err)
{
	struct fl_stored_charge *priced = &ledger->priced;
	char numbers[3][FL_NUMBER_SIZE];

	if (ledger->priced_count != ledger->file.count ||
	    priced->sample_rate != charge->sample_rate || priced->noise != charge->noise) {
		*priced = (struct fl_stored_charge){ .sample_rate = charge->sample_rate,
						     .noise = charge->noise,
						     .epsilon = epsilon_after(ledger, charge, 1) };
		ledger->priced_count = ledger->file.count;
	}
	if (priced->epsilon <= ledger->file.epsilon)
		return FL_OK;
	return fl_fail(
		err, FL_EDENIED,
		"%s: over budget: epsilon %s of %s is spent, and one more round would bring it to %s",
		ledger->file.path, fl_print_real(numbers[0], fl_ledger_spent(ledger)),
		fl_print_real(numbers[1], ledger->file.epsilon),
		fl_print_real(numbers[2], priced->epsilon));
}

/* The key is read anew, so that its loss stops a run now and not at its next start. */
static enum fl_code lock_for(struct fl_ledger *ledger, const struct fl_charge *charge,
			     struct fl_error *err)
{
	if (fl_check_rate_and_noise(charge->sample_rate, charge->noise, FL_EUSAGE, err) != FL_OK)
		return fl_fail_at(err, "%s", ledger->file.path);
	FL_TRY(fl_ledger_file_catch_up(&ledger->file, FL_LOG_WRITE, err));
	return read_secret(ledger, err);
}

/* The newest charge for the same round, or NULL. */
static const struct fl_stored_charge *find_round(const struct fl_ledger *ledger,
						 const struct fl_charge *charge)
{
	for (size_t i = ledger->file.count; charge->round && i-- > 0;)
		if (ledger->file.charges[i].token == charge->token &&
		    ledger->file.charges[i].round == charge->round)
			return &ledger->file.charges[i];
	return NULL;
}

/* Another release for a round may come from the same sample, and then the sampling hides a client
 * only once. So it is charged as the one release that would tell as much as all of the round's. */
static struct fl_charge with_earlier_releases(const struct fl_ledger *ledger,
					      struct fl_charge charge)
{
	const struct fl_stored_charge *earlier = find_round(ledger, &charge);

	if (!earlier || charge.sample_rate == 1)
		return charge;

	const double noise =
		1 / sqrt(1 / (earlier->noise * earlier->noise) + 1 / (charge.noise * charge.noise));

	if (earlier->sample_rate == charge.sample_rate && noise >= FL_NOISE_MIN)
		charge.noise = noise;
	else
		charge.sample_rate = 1;
	return charge;
}

enum fl_code fl_ledger_check(struct fl_ledger *ledger, const struct fl_charge *charge,
			     struct fl_error *err)
{
	const enum fl_code code = lock_for(ledger, charge, err);

	fl_log_release(&ledger->file.log);
	return code != FL_OK || find_round(ledger, charge) ? code : price(ledger, charge, err);
}

/* All parts of the message have a fixed size, so no two charges make the same message. */
static struct fl_digest tag_of(const struct fl_ledger *ledger, const struct fl_charge *charge,
			       const struct fl_digest *release)
{
	struct {
		char purpose[24];
		uint64_t words[4];
		struct fl_digest release;
	} message = { "flpipe ledger tag", { charge->token, charge->round }, *release };
	struct fl_digest tag;

	memcpy(&message.words[2], &charge->sample_rate, sizeof(double));
	memcpy(&message.words[3], &charge->noise, sizeof(double));
	for (size_t i = 0; i < FL_COUNT(message.words); i++)
		message.words[i] = htole64(message.words[i]);
	fl_must(HMAC(EVP_sha256(), ledger->secret.bytes, FL_DIGEST_SIZE,
		     (const unsigned char *)&message, sizeof(message), tag.bytes, NULL));
	return tag;
}

static enum fl_code charge_once(struct fl_ledger *ledger, const struct fl_charge *charge,
				const struct fl_digest *tag, struct fl_error *err)
{
	/* The writer of a known charge may have been killed before its sync. */
	for (size_t i = 0; i < ledger->file.count; i++)
		if (memcmp(&ledger->file.charges[i].tag, tag, sizeof(*tag)) == 0)
			return fl_log_commit(&ledger->file.log, true, err);
	FL_TRY(price(ledger, charge, err));

	const struct fl_stored_charge stored = { charge->token,		 charge->round,
						 charge->sample_rate,	 charge->noise,
						 ledger->priced.epsilon, *tag };

	return fl_ledger_file_add(&ledger->file, charge->run, &stored, err);
}

enum fl_code fl_ledger_charge(struct fl_ledger *ledger, const struct fl_charge *charge,
			      const struct fl_digest *release, struct fl_digest *noise_key,
			      struct fl_error *err)
{
	enum fl_code code = lock_for(ledger, charge, err);
	const struct fl_digest tag = tag_of(ledger, charge, release);
	const struct fl_charge due = with_earlier_releases(ledger, *charge);

	if (code == FL_OK)
		code = charge_once(ledger, &due, &tag, err);
	fl_log_release(&ledger->file.log);
	FL_TRY(code);
	*noise_key = fl_derive_key(&ledger->secret, &tag, "flpipe ledger noise");
	return FL_OK;
}
