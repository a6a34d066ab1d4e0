/* All groups of a server. Calls enter by fl_participant_join. */
#pragma once
#include "serve/forget.h"

/* Set server->groups, with the results that the spool holds. */
enum fl_code fl_groups_open(struct fl_server *server, struct fl_error *err) FL_MUST_USE;
/* After every member has left and every job is done. Accepts NULL. */
void fl_groups_close(struct fl_groups *groups);
/* Forget the results of those that have been out of use since `before`, in Unix time. */
void fl_groups_expire(struct fl_groups *groups, double before);
/* FL_NO, with no message, for one without results. FL_ELATER while ranks are calling. */
enum fl_code fl_groups_forget(struct fl_server *server, const char *name,
			      struct fl_forget_request *asker, struct fl_error *err) FL_MUST_USE;
/* Append a record for each open collective. */
void fl_groups_put_status(const struct fl_groups *groups, struct fl_buffer *lines);
