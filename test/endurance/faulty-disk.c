// Preloaded into a broker, it holds back or fails either of the two syncs of an LMDB commit: that of the data, and that
// of the page that points to it. Files in the folder $DISK_FAULTS give the orders, and "met" says that one was followed.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_ordered(const char *order) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("DISK_FAULTS"), order);
  if (access(path, F_OK) != 0) return 0;
  snprintf(path, sizeof path, "%s/met", getenv("DISK_FAULTS"));
  close(open(path, O_CREAT | O_WRONLY, 0600));
  return 1;
}

static int fails(const char *hold, const char *fail) {
  while (is_ordered(hold)) usleep(2000);
  if (!is_ordered(fail)) return 0;
  errno = EIO;
  return 1;
}

int fdatasync(int file) {
  return fails("hold-data", "fail-data") ? -1 : syscall(SYS_fdatasync, file);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  if (fcntl(file, F_GETFL) & O_DSYNC && fails("hold-root", "fail-root")) return -1;
  return syscall(SYS_pwrite64, file, bytes, count, offset);
}
