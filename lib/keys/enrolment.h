/* What a kit's holder does without the CA's folder: request, accept, export and list. */
#pragma once
#include <openssl/x509.h>

#include "base/text.h"

/* Append a certificate request for the next_key of the kit at `path`, first making that key if
 * there is none. The kit's present key and certificate go on working. */
enum fl_code fl_kit_request(const char *path, const char *name, struct fl_buffer *request,
			    struct fl_error *err) FL_MUST_USE;
/* Read a request's name and key, and check that this key signed it. The caller frees *key. */
enum fl_code fl_request_read(const char *path, char name[FL_ID_MAX + 1], EVP_PKEY **key,
			     struct fl_error *err) FL_MUST_USE;
/* Take the CA's reply, or its list of revocations, into the kit. */
enum fl_code fl_kit_accept(const char *path, const char *reply_path,
			   struct fl_error *err) FL_MUST_USE;
/* Write key.pem, cert.pem and ca.pem into `folder`. With `is_public`, crl.pem takes the place of
 * key.pem. */
enum fl_code fl_kit_export(const char *path, const char *folder, bool is_public,
			   struct fl_error *err) FL_MUST_USE;
/* Append record lines about a kit, a request or a reply. */
enum fl_code fl_kit_list(const char *path, struct fl_buffer *lines,
			 struct fl_error *err) FL_MUST_USE;
