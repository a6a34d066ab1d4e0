/* The steps after a round has closed: reducing its updates, and publishing the new model. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_reduce, fl_step_publish;
