/* From a struct that is embedded in another, to that other. */
#pragma once
#include <stddef.h>

/* The struct of that `type` whose `field` is at `pointer`. */
#define FL_OWNER(pointer, type, field) ((type *)(void *)((char *)(pointer)-offsetof(type, field)))
