/* An item's payload, which passes from one file to the next as it is sealed or opened. */
#pragma once
#include "flow/mailbox/mail_client.h"

struct fl_mail_payload {
	struct fl_mail_client *client;
	struct fl_mail_item item;
	int fd;
};

/* A file without a name: on the disk for a model, and in memory for a letter. */
enum fl_code fl_payload_scratch(const struct fl_mail_payload *payload, int *fd,
				struct fl_error *err) FL_MUST_USE;
/* Seal the payload to `readers`, or without any open it as `opener` says. The result goes to `to`,
 * or to such a scratch file, which becomes the payload's file. */
enum fl_code fl_payload_convert(struct fl_mail_payload *payload, int to,
				const struct fl_readers *readers, const struct fl_opener *opener,
				struct fl_error *err) FL_MUST_USE;
enum fl_code fl_payload_convert_to_scratch(struct fl_mail_payload *payload,
					   const struct fl_readers *readers,
					   const struct fl_opener *opener,
					   struct fl_error *err) FL_MUST_USE;
/* Put the item, whose checksum is set. FL_NO if its run is not open. */
enum fl_code fl_payload_post(struct fl_mail_payload *payload, bool must_replace,
			     struct fl_error *err) FL_MUST_USE;
