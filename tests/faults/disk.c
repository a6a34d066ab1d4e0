/* A failing disk, for LD_PRELOAD. It covers what is under the working directory.
 *
 *   DISK_LOG    each change is appended to this file, for power-cut.awk
 *   DISK_FAULT  "fail N" fails the Nth change, "break N" all from it on, and "kill N" kills there
 *   DISK_NFS    if set, folders cannot be exchanged
 *   DISK_ACK    a message that holds this regular expression is logged as a success
 *
 * A write that meets the fault stores half of its bytes. Syncs are only logged. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct place {
	char path[PATH_MAX]; /* Empty if it is not on this disk. */
};

static char root[PATH_MAX];
static const char *fault;
static long fault_at;
static int log_fd;
static regex_t ack;
static bool has_ack;

__attribute__((constructor)) static void start(void)
{
	if (!getcwd(root, sizeof(root)))
		abort();
	log_fd = (int)syscall(SYS_openat, AT_FDCWD, getenv("DISK_LOG"),
			      O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	const char *pattern = getenv("DISK_ACK");

	has_ack = pattern && regcomp(&ack, pattern, REG_EXTENDED) == 0;
	fault = getenv("DISK_FAULT");
	if (fault)
		fault_at = strtol(fault + strcspn(fault, " "), NULL, 10);
}

/* As "./a/b". The tests' paths have no "..". */
static struct place place_of(const char *path)
{
	struct place place = { "" };
	const size_t length = strlen(root);

	if (*path != '/')
		snprintf(place.path, sizeof(place.path), "./%s", path);
	else if (length && strncmp(path, root, length) == 0 && strchr("/", path[length]))
		snprintf(place.path, sizeof(place.path), ".%s", path + length);
	return place;
}

static struct place place_of_fd(int fd)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return place_of(readlink(link, path, sizeof(path) - 1) > 0 && *path == '/' ? path : "/");
}

static void note(const char *event, const char *path, const char *other)
{
	if (*path)
		dprintf(log_fd, "%s %s %s\n", event, path, other);
}

static bool is_struck(const struct place *place)
{
	static atomic_long changes;

	if (!*place->path || !fault_at)
		return false;

	const long number = ++changes;

	return *fault == 'b' ? number >= fault_at : number == fault_at;
}

static int strike(const struct place *place)
{
	note("fault", place->path, "");
	if (*fault == 'k')
		raise(SIGKILL);
	errno = EIO;
	return -1;
}

static int noted(long result, const char *event, const char *path, const char *other)
{
	if (result >= 0)
		note(event, path, other);
	return (int)result;
}

static ssize_t store(long call, int fd, const void *bytes, size_t size, off_t offset)
{
	const struct place place = place_of_fd(fd);
	const bool fails = is_struck(&place);
	const ssize_t result = syscall(call, fd, bytes, fails ? size / 2 : size, offset);

	note("write", place.path, "");
	return fails ? strike(&place) : result;
}

ssize_t write(int fd, const void *buf, size_t n)
{
	return store(SYS_write, fd, buf, n, 0);
}

ssize_t pwrite(int fd, const void *buf, size_t nbytes, off_t offset)
{
	return store(SYS_pwrite64, fd, buf, nbytes, offset);
}

ssize_t copy_file_range(int infd, off64_t *pinoff, int outfd, off64_t *poutoff, size_t length,
			unsigned flags)
{
	const struct place place = place_of_fd(outfd);

	if (is_struck(&place))
		return strike(&place);
	note("write", place.path, "");
	return syscall(SYS_copy_file_range, infd, pinoff, outfd, poutoff, length, flags);
}

int ftruncate(int fd, off_t length)
{
	const struct place place = place_of_fd(fd);

	return is_struck(&place) ?
		       strike(&place) :
		       noted(syscall(SYS_ftruncate, fd, length), "write", place.path, "");
}

int truncate(const char *file, off_t length)
{
	const struct place place = place_of(file);

	return is_struck(&place) ?
		       strike(&place) :
		       noted(syscall(SYS_truncate, file, length), "write", place.path, "");
}

int fsync(int fd)
{
	const struct place place = place_of_fd(fd);

	return is_struck(&place) ? strike(&place) : noted(0, "sync", place.path, "");
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags)
{
	const struct place from = place_of(old), to = place_of(new);

	if (flags && getenv("DISK_NFS")) {
		errno = EINVAL;
		return -1;
	}
	if (is_struck(&to))
		return strike(&to);
	return noted(syscall(SYS_renameat2, oldfd, old, newfd, new, flags),
		     flags & RENAME_EXCHANGE ? "exchange" : "rename", from.path, to.path);
}

int rename(const char *old, const char *new)
{
	return renameat2(AT_FDCWD, old, AT_FDCWD, new, 0);
}

int mkdir(const char *path, mode_t mode)
{
	const struct place place = place_of(path);

	return is_struck(&place) ?
		       strike(&place) :
		       noted(syscall(SYS_mkdirat, AT_FDCWD, path, mode), "make", place.path, "");
}

int open(const char *file, int oflag, ...)
{
	const bool is_new = oflag & O_CREAT && access(file, F_OK) != 0;
	const struct place place = place_of(is_new ? file : "/");
	va_list args;

	va_start(args, oflag);

	const mode_t mode =
		oflag & O_CREAT || (oflag & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;

	va_end(args);
	if (is_struck(&place))
		return strike(&place);
	return noted(syscall(SYS_openat, AT_FDCWD, file, oflag, mode), "make", place.path, "");
}

/* glibc's own does not come through open(). */
int mkostemp(char *template, int flags)
{
	static atomic_uint count;

	snprintf(template + strlen(template) - 6, 7, "%06x", (getpid() * 256 + count++) & 0xffffff);
	return open(template, flags | O_RDWR | O_CREAT | O_EXCL, 0600);
}

int unlink(const char *name)
{
	const struct place place = place_of(name);

	return noted(syscall(SYS_unlinkat, AT_FDCWD, name, 0), "remove", place.path, "");
}

int remove(const char *filename)
{
	if (unlink(filename) == 0)
		return 0;
	return errno == EISDIR ? noted(rmdir(filename), "remove", place_of(filename).path, "") : -1;
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	for (size_t i = 0; has_ack && i < message->msg_iovlen; i++) {
		regmatch_t all = { .rm_eo = (regoff_t)message->msg_iov[i].iov_len };

		if (regexec(&ack, message->msg_iov[i].iov_base, 1, &all, REG_STARTEND) == 0)
			note("done", "told", "");
	}
	return syscall(SYS_sendmsg, fd, message, flags);
}
