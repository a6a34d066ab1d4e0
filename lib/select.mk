# Their loops over every client are worth vectors, which -O2 alone does not try here.
$(foreach name,eligible policy/population policy/quantile, \
	$(eval FLAGS_lib/select/$(name).c := -ftree-vectorize -fno-trapping-math))
