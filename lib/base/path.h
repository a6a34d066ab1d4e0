/* Paths: taking them apart, asking what they name, and making and removing that. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

/* The folder that holds `path`, which the caller frees, and what follows the last slash. */
char *fl_path_parent(const char *path);
const char *fl_path_name(const char *path);
bool fl_is_folder(const char *path); /* Never for "-", which is standard input. */
/* Whether `path` is that folder or lies in it, once links are resolved. */
bool fl_path_is_within(const char *path, const char *folder);
/* As mkdir -p. With `sync`, the new folders are made durable. */
enum fl_code fl_make_folders(const char *path, bool sync, struct fl_error *err) FL_MUST_USE;
/* Make a new or renamed entry durable. */
enum fl_code fl_sync_parent(const char *path, struct fl_error *err) FL_MUST_USE;
/* As rm -rf: it follows no links, and a missing path is no error. NFS keeps a removed file while it
 * is open, so a folder that holds one is renamed to ".held-N.part", for a later clearing. */
enum fl_code fl_remove_tree(const char *path, struct fl_error *err) FL_MUST_USE;
/* As unlink. Freeing a large file takes long, so that is left to a thread. */
int fl_unlink_quickly(const char *path);
/* Whether something is mounted at `path`, so that no rename can replace it. */
bool fl_is_mount_point(const char *path);
/* Whether `path` still names the open file: it may have been replaced during a wait. */
bool fl_path_refers_to(const char *path, int fd);
