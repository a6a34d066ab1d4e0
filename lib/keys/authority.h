/* The CA's folder, as fl-keys(1) describes it. Each change replaces one file, under a lock. */
#pragma once
#include "base/buffer.h"
#include "keys/signing.h"

/* Create a CA in `folder`. A folder that is a CA already stays as it is. */
enum fl_code fl_authority_init(const char *folder, struct fl_error *err) FL_MUST_USE;
/* Make a key and its certificate, and write them to the kit at `path`. Here and in signing, it is
 * FL_EDENIED if the name's last kit had a limit on groups that the grant neither sets nor lifts. */
enum fl_code fl_authority_issue(const char *folder, const struct fl_grant *grant, const char *path,
				struct fl_error *err) FL_MUST_USE;
/* Answer the request in the file `path`, which gives the holder's name. Without `renew`, a name
 * that has a live certificate for another key is FL_EDENIED. */
enum fl_code fl_authority_sign(const char *folder, const struct fl_grant *grant, const char *path,
			       bool renew, struct fl_buffer *reply,
			       struct fl_error *err) FL_MUST_USE;
/* Revoke every certificate of that name. */
enum fl_code fl_authority_revoke(const char *folder, const char *name,
				 struct fl_error *err) FL_MUST_USE;
struct fl_retired {
	int revoked; /* How many certificates this call revoked. */
	int valid; /* How many different kits of the name still work. */
};
/* Revoke only those that a later one has replaced. With a NULL `retired`, revoke all. */
enum fl_code fl_authority_retire(const char *folder, const char *name, struct fl_retired *retired,
				 struct fl_error *err) FL_MUST_USE;
/* Append a record line for each certificate, oldest first. */
enum fl_code fl_authority_list(const char *folder, struct fl_buffer *lines,
			       struct fl_error *err) FL_MUST_USE;
