/* A site's agent, as fl-site(1) runs it. It knows no workflow: it does what its orders list. */
#pragma once
#include "flow/site/options.h"

enum fl_code fl_site_serve(const struct fl_site_options *options, struct fl_error *err) FL_MUST_USE;
