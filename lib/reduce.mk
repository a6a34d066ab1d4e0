FLAGS_lib/reduce/kernel/kernels_avx512.c = $(if $(AVX2_FLAGS),$(AVX2_FLAGS) -mavx512f -mavx512bw)
