/* The coordinator's steps in an unattended run. The state gets each round whole, once the sites
 * have completed it. The run's model is then at the server, and perhaps not yet in its folder. */
#pragma once
#include "flow/coordinator/run.h"

fl_perform fl_step_hand_out, fl_step_follow, fl_step_abort;
