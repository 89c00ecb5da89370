/* Loaded with LD_PRELOAD, this logs each change under one folder, whichever library makes it.
 * An entry is the line "KIND INODE NUMBER LENGTH", then LENGTH bytes. For 64-bit Linux. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define ALSO(name, other) extern __typeof__(other) other __attribute__((alias(#name)))

static char home[PATH_MAX];
static int journal = -1;

/* A descriptor of -1 stops the recording. */
void record_changes(const char *folder, int descriptor) {
    snprintf(home, sizeof home, "%s", folder);
    journal = descriptor;
}

static void note(const char *kind, ino_t inode, off_t number, const void *data, size_t length) {
    char line[96];
    int used = snprintf(line, sizeof line, "%s %lu %ld %zu\n", kind, inode, number, length);
    struct iovec parts[] = {{line, used}, {(void *)data, length}};
    if (REAL(writev)(journal, parts, 2) != (ssize_t)(used + length)) abort();
}

static int inside(const char *path) {
    size_t length = strlen(home);
    return journal >= 0 && !strncmp(path, home, length) && (!path[length] || path[length] == '/');
}

/* The inode of an open file under the folder, or 0. */
static ino_t watched(int fd) {
    char link[32], path[PATH_MAX] = "";
    struct stat status;
    int saved = errno;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int found = journal >= 0 && readlink(link, path, sizeof path - 1) > 0 && inside(path) && !fstat(fd, &status);
    errno = saved;
    return found ? status.st_ino : 0;
}

/* Whether a name is under the folder. `full` gets its absolute path. The name itself need not exist. */
static int located(int folder, const char *name, char *full) {
    char path[PATH_MAX];
    if (journal < 0) return 0;
    if (name[0] == '/') snprintf(path, sizeof path, "/%s", name);
    else if (folder == AT_FDCWD) snprintf(path, sizeof path, "./%s", name);
    else snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    for (size_t end = strlen(path); end > 2 && path[end - 1] == '/';) path[--end] = 0;
    char *last = strrchr(path, '/');
    *last = 0;
    if (!realpath(path, full)) return 0;
    strcat(strcat(full, "/"), last + 1);
    return inside(full);
}

/* Names */

static int named(int result, const char *kind, int folder, const char *name) {
    char full[2 * PATH_MAX];
    struct stat status;
    if (result >= 0 && located(folder, name, full))
        note(kind, lstat(full, &status) ? 0 : status.st_ino, 0, full, strlen(full));
    return result;
}

static int paired(int result, const char *kind, int from, const char *old, int to, const char *new) {
    char both[4 * PATH_MAX] = "";
    if (result < 0) return result;
    int leaves = located(from, old, both);
    char *second = both + strlen(both) + 1;
    if (located(to, new, second) || leaves) note(kind, 0, 0, both, second - both + strlen(second));
    return result;
}

static int resized(int result, int fd) {
    struct stat status;
    if (!result && watched(fd) && !fstat(fd, &status)) note("resize", status.st_ino, status.st_size, "", 0);
    return result;
}

static int opened(int folder, const char *name, int flags, mode_t mode) {
    int creates = flags & O_CREAT && faccessat(folder, name, F_OK, 0);
    int fd = REAL(openat)(folder, name, flags, mode);
    if (creates) named(fd, "create", folder, name);
    else if (fd >= 0 && flags & O_TRUNC) resized(0, fd);
    return fd;
}

#define MODE ({ va_list rest; va_start(rest, flags); mode_t mode = va_arg(rest, mode_t); va_end(rest); mode; })
int open(const char *name, int flags, ...) { return opened(AT_FDCWD, name, flags, MODE); }
int openat(int folder, const char *name, int flags, ...) { return opened(folder, name, flags, MODE); }
ALSO(open, open64);
ALSO(openat, openat64);

int mkdirat(int at, const char *name, mode_t mode) { return named(REAL(mkdirat)(at, name, mode), "mkdir", at, name); }
int mkdir(const char *name, mode_t mode) { return mkdirat(AT_FDCWD, name, mode); }
int unlinkat(int at, const char *name, int how) { return named(REAL(unlinkat)(at, name, how), "remove", at, name); }
int unlink(const char *name) { return unlinkat(AT_FDCWD, name, 0); }
int rmdir(const char *name) { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }
int remove(const char *name) { return named(REAL(remove)(name), "remove", AT_FDCWD, name); }

int renameat(int from, const char *old, int to, const char *new) {
    return paired(REAL(renameat)(from, old, to, new), "rename", from, old, to, new);
}
int linkat(int from, const char *old, int to, const char *new, int how) {
    return paired(REAL(linkat)(from, old, to, new, how), "link", from, old, to, new);
}
int rename(const char *old, const char *new) { return renameat(AT_FDCWD, old, AT_FDCWD, new); }
int link(const char *old, const char *new) { return linkat(AT_FDCWD, old, AT_FDCWD, new, 0); }

/* Data */

static int synced(int result, int fd) {
    ino_t inode = result ? 0 : watched(fd);
    if (inode) note("sync", inode, 0, "", 0);
    return result;
}

/* An offset of -1 means that the data ends at the file's position. */
static ssize_t wrote(ssize_t count, int fd, const void *data, off_t offset) {
    ino_t inode = count > 0 ? watched(fd) : 0;
    if (inode) note("write", inode, offset < 0 ? lseek(fd, 0, SEEK_CUR) - count : offset, data, count);
    if (inode && fcntl(fd, F_GETFL) & O_DSYNC) synced(0, fd);
    return count;
}

ssize_t write(int fd, const void *data, size_t size) { return wrote(REAL(write)(fd, data, size), fd, data, -1); }
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    return wrote(REAL(pwrite)(fd, data, size, offset), fd, data, offset);
}
int fsync(int fd) { return synced(REAL(fsync)(fd), fd); }
int fdatasync(int fd) { return synced(REAL(fdatasync)(fd), fd); }
int ftruncate(int fd, off_t size) { return resized(REAL(ftruncate)(fd, size), fd); }
int posix_fallocate(int fd, off_t offset, off_t size) { return resized(REAL(posix_fallocate)(fd, offset, size), fd); }

int truncate(const char *name, off_t size) {
    char full[2 * PATH_MAX];
    struct stat status;
    int result = REAL(truncate)(name, size);
    if (!result && located(AT_FDCWD, name, full) && !stat(full, &status)) note("resize", status.st_ino, size, "", 0);
    return result;
}

int fallocate(int fd, int how, off_t offset, off_t size) {
    struct stat status;
    int result = resized(REAL(fallocate)(fd, how, offset, size), fd);
    if (!result && how & FALLOC_FL_PUNCH_HOLE && watched(fd) && !fstat(fd, &status) && offset < status.st_size) {
        if (size > status.st_size - offset) size = status.st_size - offset;
        void *zeros = calloc(size, 1);
        wrote(size, fd, zeros, offset);
        free(zeros);
    }
    return result;
}
ALSO(pwrite, pwrite64);
ALSO(ftruncate, ftruncate64);
ALSO(truncate, truncate64);
ALSO(fallocate, fallocate64);
ALSO(posix_fallocate, posix_fallocate64);

/* Copies within the kernel show no data. Told that there are none, callers fall back on write. */

ssize_t sendfile(int to, int from, off_t *offset, size_t size) {
    return watched(to) ? (errno = ENOSYS, -1) : REAL(sendfile)(to, from, offset, size);
}
ssize_t sendfile64(int to, int from, off_t *offset, size_t size) { return sendfile(to, from, offset, size); }
ssize_t copy_file_range(int from, off64_t *read_at, int to, off64_t *write_at, size_t size, unsigned how) {
    return watched(to) ? (errno = ENOSYS, -1) : REAL(copy_file_range)(from, read_at, to, write_at, size, how);
}

/* stdio, which NumPy saves with, reaches the kernel without passing the functions above. */

FILE *fopen(const char *name, const char *how) {
    int creates = access(name, F_OK);
    FILE *file = REAL(fopen)(name, how);
    if (file && creates) named(0, "create", AT_FDCWD, name);
    else if (file && how[0] == 'w') resized(0, fileno(file));
    return file;
}
ALSO(fopen, fopen64);

size_t fwrite(const void *data, size_t size, size_t count, FILE *file) {
    size_t done = REAL(fwrite)(data, size, count, file);
    if (watched(fileno(file)) && !fflush(file)) wrote(done * size, fileno(file), data, -1);
    return done;
}
