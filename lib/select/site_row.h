/* A site as a row of the registry. */
#pragma once
#include "select/register.h"

#define FL_SECURE_ONLY "secure_only=yes" /* The last of the keys of fl-site --secure. */
#define FL_SIGNED_ORDERS "signed_orders=yes" /* A key of a site that must know each admin. */

#define FL_SITE_KEYS_MAX 4096 /* Bytes. */

/* Append the site's row for fl_register. `keys` is one line of the fields that the site gave, which
 * may not set its id or whether it is online. The message has no place. */
enum fl_code fl_gather_site(struct fl_buffer *rows, const char *id, const char *keys,
			    bool is_online, struct fl_error *err) FL_MUST_USE;
