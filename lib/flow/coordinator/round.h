/* The steps of a round of training: from its cohort to the model that the next one begins with. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_select, fl_step_close, fl_step_reduce, fl_step_publish, fl_step_halt;
