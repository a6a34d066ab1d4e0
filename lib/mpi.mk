# The module behind --server mpi. Nothing else links MPI, and without MPI it is left out.
# Elsewhere than on Debian, name MPI's pkg-config package: `make MPI=ompi-c`. `make MPI=` wants none.
MPI = $(shell for name in mpi-c ompi-c mpich; do \
	pkg-config --exists $$name 2>/dev/null && echo $$name && break; done)
MPI_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MPI)))
MPI_LIBS = $(shell pkg-config --libs $(MPI))
MPI_MODULE := $(BUILD)/lib/flpipe/mpi.so
FLAGS_lib/collective/mpi/module.c = $(MPI_CFLAGS)
FLAGS_tests/mpi/ranks.c = $(MPI_CFLAGS)
FLAGS_tests/mpi/timed.c = $(MPI_CFLAGS)

ifneq ($(MPI),)
all: $(MPI_MODULE)
INSTALLS += $(MPI_MODULE):lib/flpipe/mpi.so
TEST_PROGRAMS += $(BUILD)/tests/mpi/ranks
BENCH_PROGRAMS += $(BUILD)/tests/mpi/timed
endif

$(BUILD)/obj/mpi-flags: FORCE
	$(call remember,$(MPI_CFLAGS) $(MPI_LIBS))
$(addprefix $(BUILD)/obj/,lib/collective/mpi/module.o tests/mpi/ranks.o tests/mpi/timed.o): \
	$(BUILD)/obj/mpi-flags

$(MPI_MODULE): $(BUILD)/obj/lib/collective/mpi/module.o
	$(call step,LINK) $(LINK) -shared $(MPI_LIBS)

$(BUILD)/tests/mpi/%: $(BUILD)/obj/tests/mpi/%.o $(LIBRARY_FILES)
	$(call step,LINK) $(LINK_WITH_LIBRARY) $(MPI_LIBS)

.PHONY: setup-mpi
setup-mpi: | $(filter setup,$(MAKECMDGOALS)) ## Install MPI, so that the next make builds --server mpi
	@.ci/setup pkg-config mpi-default-dev mpi-default-bin
setup-lint: setup-mpi
