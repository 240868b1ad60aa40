/* Notes once each file that a rank's processes read or write, and each variable that they look up.
   An entry is a letter (r, w or v), a file's size, time of modification and time of change as it
   was opened, and the name. Nothing here takes a lock or memory, so it is safe in any context. */

enum { SEEN = (LOG_TEXT_START - 16) / 8, MOST_PROBES = 64 };
struct log { _Atomic int64_t used, programs; _Atomic uint64_t seen[SEEN]; char text[LOG_SIZE - LOG_TEXT_START]; };

/* Its path is a descriptor of the rank's supervisor. To a process that outlives the run, that may
   lead to any other file. */
static bool is_log(int folder, const char *path) {
  struct stat file;
  return !fstatat(folder, path, &file, AT_EMPTY_PATH) && S_ISREG(file.st_mode) && file.st_size == LOG_SIZE;
}

static struct log *access_log(void) {
  static struct log *log;
  static bool tried;
  const char *path = tried ? NULL : variable("PERFKIT_ACCESSES");
  int file = path && is_log(AT_FDCWD, path) ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
  if (file >= 0) {
    void *memory = (void *)syscall(SYS_mmap, NULL, sizeof *log, PROT_READ | PROT_WRITE, MAP_SHARED, is_log(file, "") ? file : -1, 0L);
    syscall(SYS_close, file);
    log = memory == MAP_FAILED ? NULL : memory;
  }
  tried = environ;
  return log;
}

static bool is_new(struct log *log, char kind, const char *name) {
  uint64_t hash = kind;
  for (; *name; name++) hash = (hash ^ *name) * 0x100000001B3u + (hash >> 29);
  for (uint64_t i = 0; i < MOST_PROBES; i++) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&log->seen[(hash + i) % SEEN], &found, hash | 1)) return true;
    if (found == (hash | 1)) break;
  }
  return false;
}

static void add_entry(struct log *log, char kind, const struct stat *file, const char *name) {
  char start[80];
  int64_t first = snprintf(start, sizeof start, "%c %lld %lld %lld ", kind, (long long)file->st_size,
                           file->st_mtim.tv_sec * 1000000000LL + file->st_mtim.tv_nsec,
                           file->st_ctim.tv_sec * 1000000000LL + file->st_ctim.tv_nsec);
  int64_t length = first + strlen(name) + 1, at = atomic_fetch_add(&log->used, length);
  if (at + length <= (int64_t)sizeof log->text) strcpy(mempcpy(log->text + at, start, first), name);
}

static void note_file(char kind, int folder, const char *name) {
  int error = errno;
  struct log *log = access_log();
  char path[1024], link[32];
  long length = 0;
  if (log && name[0] != '/' && folder == AT_FDCWD) length = syscall(SYS_getcwd, path, sizeof path);
  else if (log && name[0] != '/')
    sprintf(link, "/proc/self/fd/%d", folder), length = readlink(link, path, sizeof path) + 1;
  if (log && (length > 0 || name[0] == '/') && length + strlen(name) < sizeof path) {
    if (length) path[length - 1] = '/';
    strcpy(path + length, name);
    struct stat file;
    bool of_kernel = !strncmp(path, "/proc/", 6) || !strncmp(path, "/sys/", 5);
    if (!of_kernel && is_new(log, kind, path) && !stat(path, &file) && S_ISREG(file.st_mode))
      add_entry(log, kind, &file, path);
  }
  errno = error;
}

static int opened(int file, int folder, const char *name, int flags) {
  if (file < 0 || flags & (O_DIRECTORY | O_PATH)) return file;
  if ((flags & O_ACCMODE) != O_WRONLY && !(flags & (O_TRUNC | O_EXCL))) note_file('r', folder, name);
  if ((flags & O_ACCMODE) != O_RDONLY) note_file('w', folder, name);
  return file;
}

static FILE *opened_stream(FILE *file, const char *name, const char *mode) {
  int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
  if (file && name) opened(0, AT_FDCWD, name, access | (*mode == 'w' ? O_TRUNC : 0));
  return file;
}

static int renamed(int result, int folder, const char *name) {
  if (!result) note_file('w', folder, name);
  return result;
}

#define MODE ({ va_list more; va_start(more, flags); int mode = va_arg(more, int); va_end(more); mode; })
#define WRAP_OPEN(bits) \
  WRAP(int, open##bits, (const char *name, int flags, ...)) { \
    return opened(ON_FILES("open", NEXT(open##bits)(name, flags, MODE)), AT_FDCWD, name, flags); } \
  WRAP(int, openat##bits, (int folder, const char *name, int flags, ...)) { \
    return opened(ON_FILES("openat", NEXT(openat##bits)(folder, name, flags, MODE)), folder, name, flags); } \
  WRAP(int, __open##bits##_2, (const char *name, int flags)) { \
    return opened(NEXT(__open##bits##_2)(name, flags), AT_FDCWD, name, flags); } \
  WRAP(int, creat##bits, (const char *name, mode_t mode)) { \
    return opened(NEXT(creat##bits)(name, mode), AT_FDCWD, name, O_WRONLY); } \
  WRAP(FILE *, fopen##bits, (const char *name, const char *mode)) { \
    return opened_stream(ON_FILES("fopen", NEXT(fopen##bits)(name, mode)), name, mode); } \
  WRAP(FILE *, freopen##bits, (const char *name, const char *mode, FILE *file)) { \
    return opened_stream(NEXT(freopen##bits)(name, mode, file), name, mode); }
WRAP_OPEN() WRAP_OPEN(64)

WRAP(int, rename, (const char *old, const char *name)) { return renamed(NEXT(rename)(old, name), AT_FDCWD, name); }
WRAP(int, renameat, (int from, const char *old, int to, const char *name)) {
  return renamed(NEXT(renameat)(from, old, to, name), to, name);
}
WRAP(int, renameat2, (int from, const char *old, int to, const char *name, unsigned flags)) {
  return renamed(syscall(SYS_renameat2, from, old, to, name, flags), to, name);
}

WRAP(char *, getenv, (const char *name)) {
  int error = errno;
  struct log *log = access_log();
  if (log && is_new(log, 'v', name)) add_entry(log, 'v', &(struct stat){0}, name);
  errno = error;
  return variable(name);
}

static int note_object(struct dl_phdr_info *object, size_t size, void *unused) {
  if (strchr(object->dlpi_name, '/')) note_file('r', AT_FDCWD, object->dlpi_name);
  return 0;
}

/* The loader opens files by itself, so look at what it has loaded at the end, and in dlclose. */
__attribute__((destructor)) static void note_libraries(void) { dl_iterate_phdr(note_object, NULL); }

static bool is_first_program; /* of its rank, as opposed to one that a script has started */

__attribute__((constructor)) static void note_program(void) {
  is_first_program = access_log() && !access_log()->programs++;
  char path[1024] = "";
  if (readlink("/proc/self/exe", path, sizeof path - 1) > 0) note_file('r', AT_FDCWD, path);
  note_libraries();
}
