/* A replay answers a call to a committed collective with the stored result. A rank that took part
 * sends its payload again, to show that it is the same. */
#pragma once
#include "serve/collective/rank_slots.h"

void fl_replay_start(struct fl_group *group, struct fl_participant *member);
