PACKAGES += zip unzip xxhash
