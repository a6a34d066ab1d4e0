/* What a kit's holder does with it, away from the CA's folder. */
#pragma once
#include <openssl/x509.h>

#include "base/text.h"

/* Put a new key in the kit at `path`, unless one waits there already, and append a request for
 * its certificate. A kit that works goes on working. */
enum fl_code fl_kit_request(const char *path, const char *name, struct fl_buffer *request,
			    struct fl_error *err) FL_MUST_USE;
/* The name and the key of a request that proves that its maker holds the key. */
enum fl_code fl_request_read(const char *path, char name[FL_ID_MAX + 1], EVP_PKEY **key,
			     struct fl_error *err) FL_MUST_USE;
/* Take the CA's reply, or its list of revocations, into the kit. */
enum fl_code fl_kit_accept(const char *path, const char *reply_path,
			   struct fl_error *err) FL_MUST_USE;
/* Write key.pem, cert.pem and ca.pem into `folder`. */
enum fl_code fl_kit_export(const char *path, const char *folder, struct fl_error *err) FL_MUST_USE;
/* Append record lines about a kit, a request or a reply. */
enum fl_code fl_kit_list(const char *path, struct fl_buffer *lines,
			 struct fl_error *err) FL_MUST_USE;
