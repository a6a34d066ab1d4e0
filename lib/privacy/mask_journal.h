/* The log of the boxes that a kit has made. Two boxes under one mask would give away the difference
 * of their models, so each run and round gets one box only. */
#pragma once
#include "base/buffer.h"

/* Store a box's header line durably. If that round has the same box already, the stored line
 * replaces `header`, since no two signatures are alike. If it has another, that is FL_EDATA. */
enum fl_code fl_mask_journal_claim(const char *path, const char *run, uint32_t round,
				   struct fl_buffer *header, struct fl_error *err) FL_MUST_USE;
