/* A quota on NFS, for LD_PRELOAD. Writes succeed, and only closing the file tells that they were
 * lost. It strikes the files whose names match the glob in QUOTA_STRIKES. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_struck(int fd)
{
	const char *glob = getenv("QUOTA_STRIKES");
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return glob && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
	       readlink(link, path, sizeof(path) - 1) > 0 && fnmatch(glob, path, 0) == 0;
}

int close(int fd)
{
	const bool fails = is_struck(fd);
	const int result = (int)syscall(SYS_close, fd);

	if (fails)
		errno = EDQUOT;
	return fails ? -1 : result;
}
