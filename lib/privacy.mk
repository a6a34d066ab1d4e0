# Their loops over every word are worth vectors, which -O2 alone does not try here.
$(foreach name,masks words encode,$(eval FLAGS_lib/privacy/$(name).c := -ftree-vectorize))
