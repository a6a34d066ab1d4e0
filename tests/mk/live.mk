# tinyproxy-bin is the program alone: the package tinyproxy would add a service.
PACKAGES += openssl tinyproxy-bin
PEER_PACKAGES += libopenmpi-dev openmpi-bin
BENCH_PROGRAMS += $(BUILD)/tests/bench/live_rank $(BUILD)/tests/bench/live_rank_mpi

$(BUILD)/tests/bench/live_rank: $(BUILD)/obj/tests/bench/live_rank.o $(BUILD)/lib/libflpipe.so
	$(call step,LINK) $(LINK_WITH_LIBRARY)
$(BUILD)/tests/bench/live_rank_mpi: tests/bench/live_rank.c | setup-peers
	$(call step,MPICC) mpicc -DWITH_MPI $(CFLAGS) -o $@ $<
