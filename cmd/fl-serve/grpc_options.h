/* fl-serve's --grpc options. */
#pragma once
#include <argp.h>

/* Its input is a struct fl_grpc_options, which it also gives its defaults. */
extern const struct argp fl_grpc_argp;
