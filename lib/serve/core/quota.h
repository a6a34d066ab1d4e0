/* The accounting for --quota in collectives: how many bytes each caller has on the server's disk.
 *
 * A caller is a kit's name, and all who have no kit are one caller. A file is charged in full to
 * each caller that had a part in it. The limit is not for each group, since anybody can make more
 * groups. */
#pragma once
#include "serve/core/server.h"

/* One file's size, and the callers who are charged for it. */
struct fl_disk_charge;

/* NULL if the server has no such quota. The calls below accept that, and then do nothing. */
struct fl_disk_charge *fl_disk_charge_new(struct fl_server *server, uint64_t size);
/* Add a caller, once however often it is named. Add all of them before making another charge.
 * `name` is an id, or NULL without a kit. Returns a copy of it that lasts as long as the server. */
const char *fl_disk_charge_add(struct fl_disk_charge *charge, const char *name);
/* FL_EIO, as for a full disk, if one of its callers is now past the quota. */
enum fl_code fl_disk_charge_check(const struct fl_disk_charge *charge,
				  struct fl_error *err) FL_MUST_USE;
/* Give the room back. */
void fl_disk_charge_free(struct fl_disk_charge *charge);
/* Call once every charge is freed. */
void fl_quota_close(struct fl_server *server);
