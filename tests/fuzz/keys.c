/* What a kit's holder reads from others. The first byte chooses the parser: a sealed file or
 * an envelope, a request, the name in a request, a reply, or an address. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "harness.h"
#include "keys/enrolment.h"
#include "keys/envelope.h"
#include "keys/pem.h"
#include "keys/signing.h"
#include "net/address.h"

#define SAMPLE_KIT "tests/data/formats/site-1.kit"

static struct fl_kit kit;
static struct fl_buffer kit_bytes;

/* The fuzzer has no key, so all that opens must be the sample's contents. */
static void open_with(enum fl_code (*open)(const struct fl_seal *, struct fl_error *),
		      const char *path, int fd)
{
	struct memory_file out = memory_file("", 0);
	const struct fl_seal seal = { &kit, "sample", "round=1", fd, out.fd, path, out.path };
	const bool opened = is_accepted(open(&seal, &error), path);
	struct fl_buffer contents = { 0 };

	expect_ok(fl_read_file(out.path, 1 << 20, &contents, &error));
	expect(fl_text_is(fl_buffer_text(&contents), opened ? "1 2 3\n" : ""));
	fl_buffer_free(&contents);
	fl_close(&out.fd);
}

static enum fl_code open_envelope(const struct fl_seal *seal, struct fl_error *err)
{
	return fl_envelope_open(seal, &(struct fl_opener){ seal->peer }, err);
}

static void check_sealed(const char *path, const char *text)
{
	int fd;

	expect_ok(fl_open_input(path, &fd, &error));
	open_with(fl_text_starts(text, "format=flpipe-e") ? open_envelope : fl_unseal, path, fd);
	fl_close(&fd);
}

static bool read_request(const char *path, char name[FL_ID_MAX + 1])
{
	EVP_PKEY *key = NULL;
	const bool accepted = is_accepted(fl_request_read(path, name, &key, &error), path);

	expect(accepted ? fl_key_is_usable(key) && fl_id_check(name, &error) == FL_OK : !key);
	EVP_PKEY_free(key);
	return accepted;
}

static void check_request(const char *path, const char *text)
{
	char name[FL_ID_MAX + 1];

	read_request(path, name);
}

/* Anybody can sign a request, so any name may lie behind a right signature. */
static void check_name(const char *path, const char *text)
{
	X509_REQ *request = fl_sign_request(kit.key, text);
	struct fl_buffer pem = { 0 };
	char name[FL_ID_MAX + 1];

	fl_pem_add_request(&pem, request);

	struct memory_file file = memory_file(pem.data, pem.size);

	if (read_request(file.path, name))
		expect(fl_text_is(name, text));
	else
		expect(fl_id_check(text, &error) != FL_OK);
	fl_close(&file.fd);
	fl_buffer_free(&pem);
	X509_REQ_free(request);
}

/* Whatever a reply says, the kit goes on working, under the same CA. */
static void check_reply(const char *path, const char *text)
{
	char *kit_path = scratch_path("kit");
	struct fl_buffer after = { 0 };
	struct fl_kit changed;

	overwrite(kit_path, kit_bytes.data, kit_bytes.size);
	if (is_accepted(fl_kit_accept(kit_path, path, &error), path)) {
		expect_ok(fl_kit_load(&changed, kit_path, &error));
		expect(X509_cmp(changed.authority, kit.authority) == 0);
		fl_kit_free(&changed);
	} else {
		expect_ok(fl_read_file(kit_path, FL_PEM_MAX, &after, &error));
		expect_same(&after, &kit_bytes);
	}
	fl_buffer_free(&after);
	free(kit_path);
}

static void check_address(const char *path, const char *text)
{
	struct fl_address address, again;

	if (!is_accepted(fl_address_parse(&address, text, &error), ""))
		return;
	expect(fl_text_is(address.text, text));
	if (address.is_path)
		return;
	fl_address_set_port(&address, address.port);
	expect_ok(fl_address_parse(&again, address.text, &error));
	expect(fl_text_is(again.host, address.host) && again.port == address.port);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const checks[])(const char *path, const char *text) = {
		check_sealed, check_request, check_name, check_reply, check_address,
	};

	if (!kit.key) {
		expect_ok(fl_read_file(SAMPLE_KIT, FL_PEM_MAX, &kit_bytes, &error));
		expect_ok(fl_kit_load(&kit, SAMPLE_KIT, &error));
	}
	if (size == 0)
		return 0;

	struct memory_file file = memory_file(data + 1, size - 1);
	char *text = fl_strndup((const char *)data + 1, size - 1);

	checks[data[0] % FL_COUNT(checks)](file.path, text);
	free(text);
	fl_close(&file.fd);
	return 0;
}
