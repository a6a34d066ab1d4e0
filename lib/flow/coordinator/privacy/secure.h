/* The coordinator's steps in a secure round. Each list is stored before any site hears of it. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_plan_sum, fl_step_exchange, fl_step_drop_keys;
