/* Finding a struct from a pointer to one of its members, as Linux's container_of does. */
#pragma once
#include <stddef.h>

/* The struct of type `type` whose member `field` is at `pointer`. */
#define FL_OWNER(pointer, type, field) ((type *)(void *)((char *)(pointer)-offsetof(type, field)))
