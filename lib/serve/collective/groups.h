/* A server's groups, and the routing of each call to a collective, a mismatch or a replay. */
#pragma once
#include "serve/collective/participant.h"
#include "serve/core/server.h"

/* It sets server->groups, with the results that the spool holds. */
extern const struct fl_service fl_groups_service;

/* Enter a call. If another caller holds the same rank in the same collective, that one fails and
 * this one takes its place. */
void fl_groups_join(struct fl_groups *groups, struct fl_participant *member);
