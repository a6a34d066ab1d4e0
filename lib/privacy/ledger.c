#include "privacy/ledger.h"

#include <endian.h>
#include <math.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "privacy/ledger_key.h"
#include "record/field.h"

struct stored_charge {
	uint64_t token, round;
	double sample_rate, noise;
	double epsilon; /* Of this charge and all before it. */
	struct fl_digest tag;
};

struct fl_ledger {
	char *path;
	struct fl_log log;
	uint64_t id; /* 0 until the head is read. */
	double epsilon, delta;
	struct fl_digest key_check, secret;
	struct stored_charge *charges;
	size_t count, capacity;
	struct fl_buffer *listing; /* If set, it gains a record for each charge that is read. */

	/* The last epsilon that was computed, for a charge that would follow `priced_count`. */
	struct stored_charge priced;
	size_t priced_count;
};

static enum fl_code field_digest(const struct fl_record *line, const char *key,
				 struct fl_digest *digest, struct fl_error *err)
{
	if (!fl_parse_digest(fl_record_get(line, key), digest))
		return fl_fail(err, FL_EDATA, "%s is not 64 hexadecimal digits", key);
	return FL_OK;
}

static enum fl_code parse_head(struct fl_ledger *ledger, const struct fl_record *line,
			       struct fl_error *err)
{
	FL_TRY(fl_field_checksum(line, "id", FL_REQUIRED, &ledger->id, err));
	FL_TRY(fl_field_real(line, "epsilon", FL_REQUIRED, &ledger->epsilon, err));
	FL_TRY(fl_field_real(line, "delta", FL_REQUIRED, &ledger->delta, err));
	FL_TRY(field_digest(line, "key_check", &ledger->key_check, err));
	if (!ledger->id)
		return fl_fail(err, FL_EDATA, "the id is 0");
	return fl_check_budget(ledger->epsilon, ledger->delta, FL_EDATA, err);
}

static void remember(struct fl_ledger *ledger, const struct stored_charge *charge)
{
	ledger->charges =
		fl_grow(ledger->charges, &ledger->capacity, ledger->count + 1, sizeof(*charge));
	ledger->charges[ledger->count++] = *charge;
}

static void put_charge(struct fl_buffer *line, double time, const char *run,
		       const struct stored_charge *charge)
{
	char digits[FL_DIGEST_TEXT_SIZE];

	fl_put_real(line, "time", time);
	fl_put(line, "run", run ? run : "");
	fl_put_checksum(line, "token", charge->token);
	fl_put_u64(line, "round", charge->round);
	fl_put_real(line, "sample_rate", charge->sample_rate);
	fl_put_real(line, "noise", charge->noise);
	fl_put(line, "tag", fl_print_digest(digits, &charge->tag));
	fl_put_real(line, "epsilon", charge->epsilon);
	fl_put_end(line);
}

static enum fl_code parse_charge(struct fl_ledger *ledger, const struct fl_record *line,
				 struct fl_error *err)
{
	struct stored_charge charge = { 0 };
	double time = 0;

	FL_TRY(fl_field_real(line, "time", FL_REQUIRED, &time, err));
	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &charge.token, err));
	FL_TRY(fl_field_count(line, "round", FL_REQUIRED, UINT32_MAX, &charge.round, err));
	FL_TRY(fl_field_real(line, "sample_rate", FL_REQUIRED, &charge.sample_rate, err));
	FL_TRY(fl_field_real(line, "noise", FL_REQUIRED, &charge.noise, err));
	FL_TRY(field_digest(line, "tag", &charge.tag, err));
	FL_TRY(fl_field_real(line, "epsilon", FL_REQUIRED, &charge.epsilon, err));
	FL_TRY(fl_check_rate_and_noise(charge.sample_rate, charge.noise, FL_EDATA, err));
	remember(ledger, &charge);
	if (ledger->listing)
		put_charge(ledger->listing, time, fl_record_get(line, "run"), &charge);
	return FL_OK;
}

static enum fl_code parse_line(struct fl_ledger *ledger, char *text, struct fl_error *err)
{
	const char *kind = ledger->id ? "charge" : "budget";
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, text, FL_KEYS_MAX, err));
	if (!fl_text_is(fl_record_get(&line, "@"), kind))
		return fl_fail(err, FL_EDATA, "a line with @=%s belongs here", kind);
	return ledger->id ? parse_charge(ledger, &line, err) : parse_head(ledger, &line, err);
}

static enum fl_code visit_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	char *text = fl_strndup(line->text, line->size - 1);
	const enum fl_code code = parse_line(context, text, err);

	free(text);
	return code;
}

static enum fl_code check_not_behind(const struct fl_ledger *ledger, struct fl_mark seen,
				     struct fl_error *err)
{
	if (seen.offset && !fl_log_has_mark(&ledger->log, seen))
		return fl_fail(err, FL_EDATA,
			       "%s: it lacks lines that it once had, as an older copy would; "
			       "restore the newest ledger",
			       ledger->path);
	return FL_OK;
}

/* Lock the ledger, and read what it has gained. The caller releases the log, also on failure. */
static enum fl_code catch_up(struct fl_ledger *ledger, enum fl_log_access access,
			     struct fl_error *err)
{
	struct fl_log *log = &ledger->log;
	const size_t count = ledger->count;
	struct fl_mark end;

	FL_TRY(fl_log_open(log, access, err));
	FL_TRY(check_not_behind(ledger, log->end, err));
	FL_TRY(fl_log_find_end(log, log->end, &end, err));
	if (fl_log_scan(log, log->end, end.offset, visit_line, ledger, err) != FL_OK) {
		ledger->count = count;
		return fl_failure(err);
	}
	log->end = end;
	if (end.offset && !ledger->id)
		return fl_fail(err, FL_EDATA, "%s: it has no line with @=budget", ledger->path);
	return FL_OK;
}

/* Append the line durably, and free it. */
static enum fl_code store(struct fl_ledger *ledger, struct fl_buffer *line, struct fl_error *err)
{
	enum fl_code code = fl_log_trim(&ledger->log, err);

	if (code == FL_OK)
		code = fl_log_append(&ledger->log, line->data, line->size, err);
	fl_buffer_free(line);
	return code == FL_OK ? fl_log_commit(&ledger->log, true, err) : code;
}

static enum fl_code create(struct fl_ledger *ledger, double epsilon, double delta,
			   struct fl_error *err)
{
	struct fl_buffer line = { 0 };
	char digits[FL_DIGEST_TEXT_SIZE];

	while (!ledger->id)
		if (getrandom(&ledger->id, sizeof(ledger->id), 0) != sizeof(ledger->id))
			return fl_fail_errno(err, "getrandom");
	FL_TRY(fl_ledger_key_create(ledger->path, &ledger->key_check, err));
	ledger->epsilon = epsilon;
	ledger->delta = delta;
	fl_put(&line, "@", "budget");
	fl_put_checksum(&line, "id", ledger->id);
	fl_put_real(&line, "epsilon", epsilon);
	fl_put_real(&line, "delta", delta);
	fl_put(&line, "key_check", fl_print_digest(digits, &ledger->key_check));
	fl_put_end(&line);
	return store(ledger, &line, err);
}

static enum fl_code read_secret(struct fl_ledger *ledger, struct fl_error *err)
{
	return fl_ledger_key_read(ledger->path, &ledger->key_check, &ledger->secret, err);
}

static enum fl_code open_or_create(struct fl_ledger *ledger, double epsilon, double delta,
				   struct fl_ledger_mark seen, struct fl_error *err)
{
	char numbers[4][FL_NUMBER_SIZE];
	const char *path = ledger->path;

	if (fl_check_budget(epsilon, delta, FL_EUSAGE, err) != FL_OK)
		return fl_fail_at(err, "%s", path);

	const bool has_existed = seen.id || fl_ledger_key_exists(path);
	const enum fl_code code = catch_up(ledger, has_existed ? FL_LOG_WRITE : FL_LOG_CREATE, err);

	if (code != FL_OK && !(code == FL_ENOINPUT && has_existed))
		return code;
	if (!ledger->id && has_existed)
		return fl_fail(
			err, FL_ENOINPUT,
			"%s: the ledger has gone, and a new one would forget what was spent; "
			"restore it",
			path);
	if (!ledger->id)
		FL_TRY(create(ledger, epsilon, delta, err));
	if (seen.id && seen.id != ledger->id)
		return fl_fail(err, FL_EDATA, "%s: this is not the ledger that was used before",
			       path);
	FL_TRY(fl_ledger_check_mark(ledger, seen, err));
	if (ledger->epsilon != epsilon || ledger->delta != delta)
		return fl_fail(
			err, FL_EDATA, "%s: its budget is epsilon %s at delta %s, not %s at %s",
			path, fl_print_real(numbers[0], ledger->epsilon),
			fl_print_real(numbers[1], ledger->delta),
			fl_print_real(numbers[2], epsilon), fl_print_real(numbers[3], delta));
	/* A killed writer may not have synced the head, which must be durable before the key is. */
	FL_TRY(fl_log_commit(&ledger->log, true, err));
	return read_secret(ledger, err);
}

static struct fl_ledger *new_ledger(const char *path)
{
	struct fl_ledger *ledger = fl_alloc(1, sizeof(*ledger));

	ledger->path = fl_strdup(path);
	ledger->log = (struct fl_log){ .path = ledger->path, .fd = -1, .kind = "ledger" };
	return ledger;
}

enum fl_code fl_ledger_open(struct fl_ledger **ledger, const char *path, double epsilon,
			    double delta, struct fl_ledger_mark seen, struct fl_error *err)
{
	*ledger = new_ledger(path);

	const enum fl_code code = open_or_create(*ledger, epsilon, delta, seen, err);

	fl_log_release(&(*ledger)->log);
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
	fl_log_close(&ledger->log);
	OPENSSL_cleanse(&ledger->secret, sizeof(ledger->secret));
	free(ledger->charges);
	free(ledger->path);
	free(ledger);
}

enum fl_code fl_ledger_check_mark(const struct fl_ledger *ledger, struct fl_ledger_mark seen,
				  struct fl_error *err)
{
	return seen.id == ledger->id ? check_not_behind(ledger, seen.end, err) : FL_OK;
}

struct fl_ledger_mark fl_ledger_mark(const struct fl_ledger *ledger)
{
	return (struct fl_ledger_mark){ ledger->id, ledger->log.end };
}

double fl_ledger_spent(const struct fl_ledger *ledger)
{
	return ledger->count ? ledger->charges[ledger->count - 1].epsilon : 0;
}

/* The charges as groups of like rounds, and then `more`. The caller frees them. */
static struct fl_noisy_rounds *groups_with(const struct fl_ledger *ledger,
					   struct fl_noisy_rounds more, size_t *count)
{
	struct fl_noisy_rounds *groups = fl_resize(NULL, ledger->count + 1, sizeof(*groups));
	size_t n = 0;

	for (size_t i = 0; i < ledger->count; i++) {
		const struct stored_charge *charge = &ledger->charges[i];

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
	const double epsilon = fl_epsilon_of(groups, count, ledger->delta);

	free(groups);
	return epsilon;
}

uint32_t fl_ledger_affordable(const struct fl_ledger *ledger, const struct fl_charge *charge,
			      uint32_t most)
{
	uint64_t allowed = 0, refused = (uint64_t)most + 1;

	for (uint64_t tried = most; tried > allowed; tried = (allowed + refused) / 2)
		*(epsilon_after(ledger, charge, tried) <= ledger->epsilon ? &allowed : &refused) =
			tried;
	return (uint32_t)allowed;
}

double fl_ledger_calibrate(const struct fl_ledger *ledger, double sample_rate, uint32_t rounds)
{
	const struct fl_noisy_rounds more = { sample_rate, .count = rounds };
	size_t count;
	struct fl_noisy_rounds *groups = groups_with(ledger, more, &count);
	const double noise = fl_calibrate_noise(groups, count, ledger->delta, ledger->epsilon);

	free(groups);
	return noise;
}

/* Leave the epsilon after the charge in `priced`, and refuse one that is over the budget. */
static enum fl_code price(struct fl_ledger *ledger, const struct fl_charge *charge,
			  struct fl_error *err)
{
	struct stored_charge *priced = &ledger->priced;
	char numbers[3][FL_NUMBER_SIZE];

	if (ledger->priced_count != ledger->count || priced->sample_rate != charge->sample_rate ||
	    priced->noise != charge->noise) {
		*priced = (struct stored_charge){ .sample_rate = charge->sample_rate,
						  .noise = charge->noise,
						  .epsilon = epsilon_after(ledger, charge, 1) };
		ledger->priced_count = ledger->count;
	}
	if (priced->epsilon <= ledger->epsilon)
		return FL_OK;
	return fl_fail(
		err, FL_EDENIED,
		"%s: over budget: epsilon %s of %s is spent, and one more round would bring it to %s",
		ledger->path, fl_print_real(numbers[0], fl_ledger_spent(ledger)),
		fl_print_real(numbers[1], ledger->epsilon),
		fl_print_real(numbers[2], priced->epsilon));
}

/* The key is read anew, so that its loss stops a run now and not at its next start. */
static enum fl_code lock_for(struct fl_ledger *ledger, const struct fl_charge *charge,
			     struct fl_error *err)
{
	if (fl_check_rate_and_noise(charge->sample_rate, charge->noise, FL_EUSAGE, err) != FL_OK)
		return fl_fail_at(err, "%s", ledger->path);
	FL_TRY(catch_up(ledger, FL_LOG_WRITE, err));
	return read_secret(ledger, err);
}

/* The newest charge for the same round, or NULL. */
static const struct stored_charge *find_round(const struct fl_ledger *ledger,
					      const struct fl_charge *charge)
{
	for (size_t i = ledger->count; charge->round && i-- > 0;)
		if (ledger->charges[i].token == charge->token &&
		    ledger->charges[i].round == charge->round)
			return &ledger->charges[i];
	return NULL;
}

/* Another release for a round may come from the same sample, and then the sampling hides a client
 * only once. So it is charged as the one release that would tell as much as all of the round's. */
static struct fl_charge with_earlier_releases(const struct fl_ledger *ledger,
					      struct fl_charge charge)
{
	const struct stored_charge *earlier = find_round(ledger, &charge);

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

	fl_log_release(&ledger->log);
	return code != FL_OK || find_round(ledger, charge) ? code : price(ledger, charge, err);
}

/* All parts of the message have a fixed size, so no two charges make the same message. */
static struct fl_digest tag_of(const struct fl_ledger *ledger, const struct fl_charge *charge,
			       const unsigned char release[FL_TAG_SIZE])
{
	struct {
		char purpose[24];
		uint64_t words[4];
		unsigned char release[FL_TAG_SIZE];
	} message = { "flpipe ledger tag", { charge->token, charge->round } };
	struct fl_digest tag;

	memcpy(&message.words[2], &charge->sample_rate, sizeof(double));
	memcpy(&message.words[3], &charge->noise, sizeof(double));
	for (size_t i = 0; i < FL_COUNT(message.words); i++)
		message.words[i] = htole64(message.words[i]);
	memcpy(message.release, release, FL_TAG_SIZE);
	fl_must(HMAC(EVP_sha256(), ledger->secret.bytes, FL_DIGEST_SIZE,
		     (const unsigned char *)&message, sizeof(message), tag.bytes, NULL));
	return tag;
}

static enum fl_code charge_once(struct fl_ledger *ledger, const struct fl_charge *charge,
				const struct fl_digest *tag, struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	/* The writer of a known charge may have been killed before its sync. */
	for (size_t i = 0; i < ledger->count; i++)
		if (memcmp(&ledger->charges[i].tag, tag, sizeof(*tag)) == 0)
			return fl_log_commit(&ledger->log, true, err);
	FL_TRY(price(ledger, charge, err));

	const struct stored_charge stored = { charge->token,	      charge->round,
					      charge->sample_rate,    charge->noise,
					      ledger->priced.epsilon, *tag };

	fl_put(&line, "@", "charge");
	put_charge(&line, fl_wall_clock(), charge->run, &stored);
	FL_TRY(store(ledger, &line, err));
	remember(ledger, &stored);
	return FL_OK;
}

enum fl_code fl_ledger_charge(struct fl_ledger *ledger, const struct fl_charge *charge,
			      const unsigned char release[FL_TAG_SIZE],
			      unsigned char noise_key[FL_TAG_SIZE], struct fl_error *err)
{
	enum fl_code code = lock_for(ledger, charge, err);
	const struct fl_digest tag = tag_of(ledger, charge, release);
	const struct fl_charge due = with_earlier_releases(ledger, *charge);

	if (code == FL_OK)
		code = charge_once(ledger, &due, &tag, err);
	fl_log_release(&ledger->log);
	FL_TRY(code);

	struct fl_digest key = fl_derive_key(&ledger->secret, &tag, "flpipe ledger noise");

	memcpy(noise_key, key.bytes, FL_TAG_SIZE);
	OPENSSL_cleanse(&key, sizeof(key));
	return FL_OK;
}

static void put_summary(struct fl_buffer *line, const struct fl_ledger *ledger)
{
	fl_put_real(line, "epsilon", fl_ledger_spent(ledger));
	if (ledger->count) {
		fl_put_real(line, "noise", ledger->charges[ledger->count - 1].noise);
		fl_put_real(line, "sample_rate", ledger->charges[ledger->count - 1].sample_rate);
	}
	fl_put_real(line, "delta", ledger->delta);
	fl_put_real(line, "budget", ledger->epsilon);
	fl_put_u64(line, "charges", ledger->count);
	fl_put_checksum(line, "ledger", ledger->id);
	fl_put_end(line);
}

enum fl_code fl_ledger_describe(const char *path, bool lists_charges, struct fl_buffer *lines,
				struct fl_error *err)
{
	struct fl_ledger *ledger = new_ledger(path);

	ledger->listing = lists_charges ? lines : NULL;

	enum fl_code code = catch_up(ledger, FL_LOG_READ, err);

	if (code == FL_OK && !ledger->id)
		code = fl_fail(err, FL_ENOINPUT, "%s: the ledger is empty", path);
	if (code == FL_OK && !lists_charges)
		put_summary(lines, ledger);
	fl_ledger_close(ledger);
	return code;
}
