/* One line of progress on stderr, for terminals only. It has no colour to turn off. */
#pragma once
#include <stdint.h>

/* An observer's callback. Work that ends within half a second shows nothing. */
void fl_progress_draw(void *context, const char *what, uint64_t done, uint64_t total);
/* Erase the line, to make way for a message or for the shell's prompt. */
void fl_progress_erase(void);
