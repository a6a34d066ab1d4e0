/* A folder as one payload: a tar archive of plain files and folders. */
#pragma once
#include "base/error.h"

/* The same contents give the same bytes. A link is packed as the file behind it, and hidden
 * folders such as .git are left out. */
enum fl_code fl_tar_pack(const char *folder, int fd, struct fl_error *err) FL_MUST_USE;
/* Unpack into an empty folder. A link, a device or a path that could leave it is FL_EDATA. */
enum fl_code fl_tar_unpack(int fd, const char *folder, const char *name,
			   struct fl_error *err) FL_MUST_USE;
