/* The file that a process fills. It is mapped into memory, so it outlasts a crash.
   perfkit/sweep/collect/raw.py must agree on every field. */

enum {
  LIBRARIES = 64, TIMERS = 1 << 12, TOTALS = 1 << 18, LONG_CALLS = 1 << 13,
  /* Regions: 0 is the root, Python's are addresses, and timer i is FIRST_TIMER - i. */
  OTHER_THREAD = -1, FIRST_TIMER = -2,
  /* Function numbers that stand for something else. */
  TO_PEER = -1, TIMER_SPAN = -2, AWAITED = -3,
  NEIGHBOUR_TAG = -9, /* of the messages of a neighbourhood collective */
};
enum operation { NOTHING, SEND, RECEIVE, IN_PROBE, IN_COLLECTIVE, DONE };

struct total { int64_t region, function, caller, calls, bytes, ns; };
struct timer { int64_t parent, calls, ns, start; char name[96]; };

/* One operation of a call. The operations of one call are adjacent and share its times. */
struct event {
  int64_t start, end, region;
  int32_t function, operation;
  int64_t comm;
  int32_t peer, tag;
  int64_t bytes, request, blocked;
};

static struct record {
  HEADER; /* it begins with the time of each moment */
  char library[LIBRARIES][256];
  struct timer timer[TIMERS];
  struct total total[TOTALS];
  struct event long_call[LONG_CALLS];
  struct saved { /* at each mark */
    struct { int64_t calls, ns; } timer[TIMERS];
    struct { int64_t calls, bytes, ns; } total[TOTALS];
  } saved[MARKS];
} *record;

#define INLINED static inline __attribute__((always_inline)) /* on the path of every MPI call */

static char record_path[4200];
static int64_t trace_capacity, batched;
static bool forked;

/* MPI's rules keep threads apart, unless they may all call it, or Python or PETSc call us too. */
static bool needs_lock;
static atomic_flag locked = ATOMIC_FLAG_INIT;
static inline void lock(void) { if (needs_lock) acquire(&locked); }
static inline void unlock(void) { release(&locked); }

/* Under `--launcher none` a forked process may be a rank, and so may open a record of its own. */
static void leave_record_to_parent(void) {
  record = NULL, forked = !variable("PERFKIT_PROCESSES"), work_scale = 0;
  if (!forked) process_start = now(), loading_ns = 0, release(&locked);
}

/* Writing to a page of a mapped file kills a program if the disk is full. Have the kernel add 0 to
   a word of each page first, which only fails. This is safe in a signal handler. */
static bool has_room(void *start, size_t size) {
  int error = errno, nobody;
  bool has = true;
  for (uintptr_t page = (uintptr_t)start & -4096; has && page < (uintptr_t)start + size; page += 4096)
    has = syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, page, FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0 ||
          errno != EFAULT;
  if (!has && record) record->out_of_room = true;
  errno = error;
  return has;
}

/* For the next entry of a table that fills in order. */
static inline bool room_for(void *entry, size_t size, int64_t index) {
  return (index && ((uintptr_t)entry - 1) / 4096 == ((uintptr_t)entry + size - 1) / 4096) || has_room(entry, size);
}
#define HAS_ROOM(table, index) room_for(&(table)[index], sizeof *(table), index)

/* A file of this process's, in its rank's folder. This is safe in a signal handler. */
static void *map_new_file(const char *suffix, size_t size) {
  char path[4200];
  snprintf(path, sizeof path, "%s.%d.%s", variable("PERFKIT_RECORD"), (int)getpid(), suffix);
  int file = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return NULL;
  void *memory = syscall(SYS_ftruncate, file, size) ? MAP_FAILED
                                                    : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  syscall(SYS_close, file);
  if (memory == MAP_FAILED) return NULL;
  madvise(memory, size, MADV_RANDOM); /* the file is mostly holes: read none ahead */
  return memory;
}

static bool open_record(void) {
  const char *stem = variable("PERFKIT_RECORD"), *capacity = variable("PERFKIT_TRACE");
  if (record || forked || !stem) return record;
  trace_capacity = capacity ? atoll(capacity) : 0;
  batched = 0, snprintf(record_path, sizeof record_path, "%s.%d.mpi", stem, (int)getpid());
  void *memory = map_new_file("mpi", sizeof *record);
  if (!memory || !has_room(memory, offsetof(struct record, timer))) return false;
  pthread_atfork(NULL, NULL, leave_record_to_parent);
  record = memory;
  record->in_call = -1, record->region = OTHER_THREAD; /* which reads as not known */
  record->begin = process_start, record->emulated = work_scale > 0;
  record->loading = is_first_program ? -1 : loading_ns;
  return true;
}

static inline uint64_t mix(uint64_t a, uint64_t b) { return (a * 31 + b) * 0x9E3779B97F4A7C15u; }

/* A growing map from a word to a pointer, which is null at first. */
struct map { size_t size, used; struct slot { uint64_t key; bool taken; void *value; } *slot; };

static void **search(struct map *map, uint64_t key) {
  if (2 * map->used >= map->size) {
    struct map old = *map;
    map->size = old.size ? 2 * old.size : 8, map->used = 0;
    map->slot = calloc(map->size, sizeof *map->slot);
    for (size_t i = 0; i < old.size; i++)
      if (old.slot[i].taken) *search(map, old.slot[i].key) = old.slot[i].value;
    free(old.slot);
  }
  for (size_t i = mix(0, key) >> 32;; i++) {
    struct slot *slot = &map->slot[i & (map->size - 1)];
    if (!slot->taken) slot->taken = true, slot->key = key, map->used++;
    if (slot->key == key) return &slot->value;
  }
}

static inline void **lookup(struct map *map, uint64_t key) {
  struct slot *first = map->size ? &map->slot[mix(0, key) >> 32 & (map->size - 1)] : NULL;
  return first && first->key == key && first->taken ? &first->value : search(map, key);
}

/* NULL if there is no room for it. */
INLINED struct total *total_of(int64_t region, int function, int caller) {
  static struct map totals;
  uint64_t key = mix(0, region) + ((uint64_t)function << 32 | caller);
  struct total **total = (struct total **)lookup(&totals, key);
  if (!*total) {
    if (record->totals == TOTALS || !HAS_ROOM(record->total, record->totals)) return record->lost_totals++, NULL;
    *total = &record->total[record->totals++];
    **total = (struct total){region, function, caller};
  }
  return *total;
}

INLINED void add_total(int64_t region, int function, int caller, int64_t bytes, int64_t ns) {
  struct total *total = total_of(region, function, caller);
  if (total) total->calls++, total->bytes += bytes, total->ns += ns;
}

/* Long calls show where a rank was until the timed window opened. What counts as long starts at 1 ms
   and doubles with every 256 kept, which bounds their number. */
static inline void add_if_long(const struct event *event) {
  if (event->end - event->start >= 1000000LL << (record->long_calls / 256) && HAS_ROOM(record->long_call, record->long_calls))
    record->long_call[record->long_calls++] = *event;
}

/* The number of the shared object that holds a return address. */
static inline int library_of(void *address) {
  static struct map sites;
  void **known = lookup(&sites, (uintptr_t)address);
  if (!*known) {
    Dl_info info;
    const char *name = dladdr(address, &info) && info.dli_fname ? basename(info.dli_fname) : "";
    intptr_t i = 0;
    while (i < record->libraries && strcmp(record->library[i], name)) i++;
    if (i == LIBRARIES) i--;
    else if (i == record->libraries) snprintf(record->library[record->libraries++], 256, "%s", name);
    *known = (void *)(i + 1);
  }
  return (intptr_t)*known - 1;
}
