#include "collective/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"

struct tar {
	struct archive *archive;
	const char *folder, *name;
	char *block;
	/* Files cannot hold more than their archive; such a claim is refused. */
	uint64_t bytes_left;
	locale_t utf8, outer_locale;
};

/* libarchive takes names to be in the thread's locale. */
static struct tar open_tar(struct archive *archive, const char *folder, const char *name)
{
	struct tar tar = { .archive = archive,
			   .folder = folder,
			   .name = name,
			   .block = fl_alloc_pages(FL_BLOCK_SIZE),
			   .utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0) };

	if (!archive)
		fl_out_of_memory();
	tar.outer_locale = uselocale(tar.utf8);
	return tar;
}

static void close_tar(struct tar *tar)
{
	archive_free(tar->archive);
	free(tar->block);
	uselocale(tar->outer_locale);
	if (tar->utf8)
		freelocale(tar->utf8);
}

static enum fl_code fail_archive(const struct tar *tar, enum fl_code code, struct fl_error *err)
{
	const char *reason = archive_error_string(tar->archive);

	if (code == FL_EIO && archive_errno(tar->archive) > 0)
		reason = strerror(archive_errno(tar->archive));
	return fl_fail(err, code, "%s: %s", tar->name, reason ? reason : "not a whole tar archive");
}

static enum fl_code pack_header(struct tar *tar, const char *path, const struct stat *status,
				struct fl_error *err)
{
	struct archive_entry *entry = archive_entry_new();
	const bool is_folder = S_ISDIR(status->st_mode);

	if (!entry)
		fl_out_of_memory();
	archive_entry_copy_pathname(entry, path);
	archive_entry_set_filetype(entry, is_folder ? AE_IFDIR : AE_IFREG);
	archive_entry_set_perm(entry, is_folder || (status->st_mode & S_IXUSR) ? 0755 : 0644);
	archive_entry_set_size(entry, is_folder ? 0 : status->st_size);

	const int result = archive_write_header(tar->archive, entry);

	archive_entry_free(entry);
	return result < ARCHIVE_WARN ? fail_archive(tar, FL_EIO, err) : FL_OK;
}

static enum fl_code pack_contents(struct tar *tar, int fd, const char *name, uint64_t size,
				  struct fl_error *err)
{
	for (uint64_t done = 0; done < size; done += FL_BLOCK_SIZE) {
		const size_t part = FL_MIN(FL_BLOCK_SIZE, size - done);

		FL_TRY(fl_pread_all(fd, name, tar->block, part, done, err));
		if (archive_write_data(tar->archive, tar->block, part) < 0)
			return fail_archive(tar, FL_EIO, err);
	}
	return FL_OK;
}

static enum fl_code pack_file(struct tar *tar, const char *path, const char *source,
			      struct fl_error *err)
{
	struct stat status;
	int fd;

	if (stat(source, &status) != 0)
		return fl_fail_input(err, "%s", source);
	if (!S_ISREG(status.st_mode))
		return fl_fail(err, FL_EDATA, "%s: not a regular file", source);
	FL_TRY(pack_header(tar, path, &status, err));
	FL_TRY(fl_open_input(source, &fd, err));

	const enum fl_code code = pack_contents(tar, fd, source, (uint64_t)status.st_size, err);

	fl_close(&fd);
	return code;
}

static enum fl_code pack_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	struct tar *tar = context;

	if (S_ISDIR(status->st_mode))
		return *fl_path_name(path) == '.' ? FL_NO : pack_header(tar, path, status, err);

	char *source = fl_format("%s/%s", tar->folder, path);
	const enum fl_code code = pack_file(tar, path, source, err);

	free(source);
	return code;
}

enum fl_code fl_tar_pack(const char *folder, int fd, struct fl_error *err)
{
	struct tar tar = open_tar(archive_write_new(), folder, "scratch file");
	enum fl_code code = FL_OK;

	/* GNU tar keeps the bytes of a name, which libarchive would normalise on reading pax. */
	if (archive_write_set_format_gnutar(tar.archive) != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(tar.archive, 0) != ARCHIVE_OK ||
	    archive_write_open_fd(tar.archive, fd) != ARCHIVE_OK)
		code = fail_archive(&tar, FL_EIO, err);
	if (code == FL_OK)
		code = fl_folder_walk(folder, pack_entry, &tar, err);
	if (code == FL_OK && archive_write_close(tar.archive) != ARCHIVE_OK)
		code = fail_archive(&tar, FL_EIO, err);
	close_tar(&tar);
	return code;
}

static enum fl_code unpack_contents(struct tar *tar, struct archive_entry *entry, int fd,
				    struct fl_error *err)
{
	uint64_t left = (uint64_t)archive_entry_size(entry);

	if (left > tar->bytes_left)
		return fl_fail(err, FL_EDATA, "%s: the files are larger than their archive",
			       tar->name);
	tar->bytes_left -= left;
	for (la_ssize_t got; left > 0; left -= (uint64_t)got) {
		got = archive_read_data(tar->archive, tar->block, FL_MIN(left, FL_BLOCK_SIZE));
		if (got <= 0)
			return fail_archive(tar, FL_EDATA, err);
		FL_TRY(fl_write_all(fd, tar->name, tar->block, (size_t)got, err));
	}
	return fl_flush(fd, tar->name, false, err);
}

static enum fl_code unpack_entry(struct tar *tar, struct archive_entry *entry, struct fl_error *err)
{
	const char *path = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "";
	const mode_t type = archive_entry_filetype(entry);
	int fd = -1;

	if ((type != AE_IFREG && type != AE_IFDIR) || archive_entry_hardlink(entry))
		return fl_fail(err, FL_EDATA, "%s: \"%s\" is neither a plain file nor a folder",
			       tar->name, path);
	FL_TRY(fl_create_entry(tar->folder, path, archive_entry_perm(entry) & S_IXUSR ? 0777 : 0666,
			       tar->name, type == AE_IFREG ? &fd : NULL, err));

	const enum fl_code code = fd < 0 ? FL_OK : unpack_contents(tar, entry, fd, err);

	fl_close(&fd);
	return code;
}

static enum fl_code unpack_all(struct tar *tar, int fd, struct fl_error *err)
{
	const off_t size = lseek(fd, 0, SEEK_END);
	struct archive_entry *entry;
	int result;

	if (size < 0 || lseek(fd, 0, SEEK_SET) != 0)
		return fl_fail_errno(err, "%s", tar->name);
	tar->bytes_left = (uint64_t)size;
	if (archive_read_support_format_tar(tar->archive) != ARCHIVE_OK ||
	    archive_read_open_fd(tar->archive, fd, FL_BLOCK_SIZE) != ARCHIVE_OK)
		return fail_archive(tar, FL_EDATA, err);
	while ((result = archive_read_next_header(tar->archive, &entry)) == ARCHIVE_OK ||
	       result == ARCHIVE_WARN)
		FL_TRY(unpack_entry(tar, entry, err));
	return result == ARCHIVE_EOF ? FL_OK : fail_archive(tar, FL_EDATA, err);
}

enum fl_code fl_tar_unpack(int fd, const char *folder, const char *name, struct fl_error *err)
{
	struct tar tar = open_tar(archive_read_new(), folder, name);
	const enum fl_code code = unpack_all(&tar, fd, err);

	close_tar(&tar);
	return code;
}
