/* The collectives on MPI itself, with no server. */
#pragma once
#include "collective/client.h"

extern const struct fl_transport fl_mpi_transport;
