// A library to preload, which records what a disk would hold after a loss of power.
//
// It takes the least that POSIX promises. A file holds what it held at its last fsync, and a folder
// has the names that it had at its last fsync. What a failed fsync did not write is lost, even if a
// later one succeeds, as on Linux.
//
// Every write and fsync under POWER_ROOT is an event. The process is killed at event POWER_CUT.
// From event POWER_FAULT on, the next POWER_FAILURES calls of POWER_FAILING, which is `write` or
// `fsync`, fail. POWER_DISK gets a file for each inode: a file's bytes, or a folder's lines of
// `TYPE INODE NAME`.

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_FAILURES = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *root, *disk, *failing;
static long events, cut, fault, failures;

// The bytes that each failed fsync has lost, until they are written again.
static struct { ino_t inode; off_t from, to; } lost[MAX_FAILURES];
static int losses;

static void require(bool holds) {
    if (!holds) {
        perror("power.c");
        abort();
    }
}

static void image_path(char *path, ino_t inode) {
    snprintf(path, PATH_MAX, "%s/%lu", disk, inode);
}

// An inode that stays open keeps its number, so no later file is taken for it.
static bool pin(int folder, const char *name, struct stat *found) {
    int pinned = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return pinned >= 0 && fstat(pinned, found) == 0;
}

static void list_folder(int source, int image) {
    DIR *folder = fdopendir(dup(source));
    require(folder);
    struct stat found;
    for (struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") && strcmp(name, "..") && pin(source, name, &found)) {
            char type = S_ISDIR(found.st_mode) ? 'd' : S_ISLNK(found.st_mode) ? 'l' : 'f';
            dprintf(image, "%c %lu %s\n", type, found.st_ino, name);
        }
    }
    closedir(folder);
}

static void copy_file(int source, int image, ino_t inode) {
    while (sendfile(image, source, NULL, 1 << 30) > 0) {}
    for (int i = 0; i < losses; i++) {
        if (lost[i].inode == inode && lost[i].from < lost[i].to) {
            int hole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
            require(fallocate(image, hole, lost[i].from, lost[i].to - lost[i].from) == 0);
        }
    }
}

// Records the file or the folder at `path` as it is now. It stays open, which pins it.
static void persist(const char *path) {
    char draft[PATH_MAX], final[PATH_MAX];
    struct stat found;
    int source = open(path, O_RDONLY | O_CLOEXEC);
    require(source >= 0 && fstat(source, &found) == 0);
    image_path(draft, 0);
    image_path(final, found.st_ino);
    int image = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(image >= 0);
    if (S_ISDIR(found.st_mode)) {
        list_folder(source, image);
    } else {
        copy_file(source, image, found.st_ino);
    }
    require(close(image) == 0 && rename(draft, final) == 0);
}

static int persist_found(const char *path, const struct stat *found, int type, struct FTW *walk) {
    (void)found, (void)walk;
    if (type != FTW_SL) persist(path);
    return 0;
}

// All that is there at the start is on the disk.
__attribute__((constructor)) static void start(void) {
    struct rlimit files;
    require(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &files) == 0);
    disk = getenv("POWER_DISK");
    failing = getenv("POWER_FAILING");
    cut = atol(getenv("POWER_CUT"));
    fault = atol(getenv("POWER_FAULT"));
    failures = atol(getenv("POWER_FAILURES"));
    require(failures <= MAX_FAILURES);
    require(nftw(getenv("POWER_ROOT"), persist_found, 16, FTW_PHYS) == 0);
    root = getenv("POWER_ROOT");
}

// Whether `file` is under the root. Leaves in `link` a path that opens it.
static bool is_watched(int file, char *link) {
    char path[PATH_MAX] = "";
    snprintf(link, PATH_MAX, "/proc/self/fd/%d", file);
    return root && readlink(link, path, PATH_MAX - 1) > 0 && !strncmp(path, root, strlen(root));
}

// Counts an event, and returns whether its call fails. The caller holds the lock.
static bool fails(const char *call) {
    if (++events == cut) kill(getpid(), SIGKILL);
    return events >= fault && !strcmp(call, failing) && failures-- > 0;
}

// With an `offset` below 0, it writes at the file's position.
static ssize_t put(int file, const void *bytes, size_t length, off_t offset) {
    char link[PATH_MAX];
    long call = offset < 0 ? SYS_write : SYS_pwrite64;
    if (!is_watched(file, link)) return syscall(call, file, bytes, length, offset);

    pthread_mutex_lock(&lock);
    bool is_torn = fails("write");
    ssize_t written = syscall(call, file, bytes, is_torn ? length / 2 : length, offset);
    struct stat found;
    require(written >= 0 && fstat(file, &found) == 0);
    if (offset < 0) offset = lseek(file, 0, SEEK_CUR) - written;
    for (int i = 0; i < losses; i++) {
        bool covers = offset <= lost[i].from && lost[i].from < offset + written;
        if (lost[i].inode == found.st_ino && covers) lost[i].from = offset + written;
    }
    pthread_mutex_unlock(&lock);
    errno = EIO;
    return is_torn ? -1 : written;
}

ssize_t write(int file, const void *bytes, size_t length) {
    return put(file, bytes, length, -1);
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset) {
    return put(file, bytes, length, offset);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    return put(file, bytes, length, offset);
}

// Notes that what has been added to `file` since its last fsync is lost.
static void lose(int file) {
    char path[PATH_MAX];
    struct stat now, before;
    require(fstat(file, &now) == 0);
    image_path(path, now.st_ino);
    lost[losses].inode = now.st_ino;
    lost[losses].from = stat(path, &before) == 0 ? before.st_size : 0;
    lost[losses++].to = now.st_size;
}

int fsync(int file) {
    char link[PATH_MAX];
    if (!is_watched(file, link)) return 0;

    pthread_mutex_lock(&lock);
    bool has_failed = fails("fsync");
    if (has_failed) {
        require(open(link, O_PATH | O_CLOEXEC) >= 0);
        lose(file);
    } else {
        persist(link);
    }
    pthread_mutex_unlock(&lock);
    errno = EIO;
    return has_failed ? -1 : 0;
}

int fdatasync(int file) {
    return fsync(file);
}
