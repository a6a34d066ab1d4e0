/* The steps of an asynchronous round. Its members are the clients whose tasks ended while it was
 * open, and the run's view has a turn for each. The ok ones are its buffer. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_open_buffer, fl_step_fill, fl_step_await_arrival, fl_step_abort_stale;
