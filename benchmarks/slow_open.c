// Preloaded, it makes each open of a .jpg file wait, as on network storage.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int slow_open_microseconds;         // The program sets this,
atomic_int slow_open_most_at_once;  // and may read this.
static atomic_int under_way;

static void wait_for(const char *path) {
  if (!slow_open_microseconds || !strstr(path, ".jpg")) return;
  const int now = ++under_way;
  if (now > slow_open_most_at_once) slow_open_most_at_once = now;
  usleep(slow_open_microseconds);
  under_way--;
}

#define SLOW_OPEN(name)                                                    \
  int name(const char *path, int flags, ...) {                             \
    static int (*real)(const char *, int, ...);                            \
    if (!real) real = dlsym(RTLD_NEXT, #name);                             \
    va_list rest;                                                          \
    va_start(rest, flags);                                                 \
    const int makes = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
    const int mode = makes ? va_arg(rest, int) : 0;                        \
    va_end(rest);                                                          \
    wait_for(path);                                                        \
    return real(path, flags, mode);                                        \
  }

#define SLOW_FOPEN(name)                              \
  FILE *name(const char *path, const char *mode) {    \
    static FILE *(*real)(const char *, const char *); \
    if (!real) real = dlsym(RTLD_NEXT, #name);        \
    wait_for(path);                                   \
    return real(path, mode);                          \
  }

SLOW_OPEN(open)
SLOW_OPEN(open64)
SLOW_FOPEN(fopen)
SLOW_FOPEN(fopen64)
