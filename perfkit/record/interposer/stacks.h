/* The file of a process's samples: a tree of call stacks, and the time spent in each. Its size is
   fixed. perfkit/sweep/collect/sampling/file.py must agree on every field. */

enum { NAMES = 1 << 14, TEXT = 1 << 22, FRAMES = 1 << 17, ENTRIES = 1 << 16, SLOTS = 1 << 19 };
enum name_kind { LIBRARY = 1, PYTHON_CODE, CALL };
enum state { RUNNING, BLOCKED, SLEEPING, WAITING, IN_FILE, IN_MPI, IN_MPI_IO };

/* A frame's hash is that of the whole stack down to it, and is the same on every rank. */
struct name { uint64_t hash; int32_t kind, at, length, number; };
struct frame { uint64_t hash; int32_t parent, name; uint32_t offset, function; };
struct amounts { int64_t samples, ns, cpu_ns; };
struct entry { int64_t region; int32_t frame; int16_t state, is_beside_main; struct amounts amounts; int64_t last_seen; };

static struct samples {
  int64_t names, text_length, frames, entries, whole_stacks, was_displaced;
  struct name name[NAMES];
  char text[TEXT];
  struct frame frame[FRAMES];
  struct entry entry[ENTRIES];
  struct amounts saved[MARKS][ENTRIES];
} *samples;

static struct { uint64_t key; int32_t index; } __attribute__((packed)) *slots;

static bool open_samples(void) {
  slots = mmap(NULL, SLOTS * sizeof *slots, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (slots == MAP_FAILED || !(samples = map_new_file("samples", sizeof *samples))) return false;
  if (!has_room(samples, 1) || !has_room(samples->frame, sizeof *samples->frame) || !has_room(samples->entry, sizeof *samples->entry))
    return samples = NULL, false;
  samples->names = samples->frames = samples->entries = 1; /* number 0 is the unknown, or the root */
  samples->whole_stacks = WHOLE_STACKS;
  return true;
}

/* The number that a key has; or a new one, if `used` is under `most`; or 0. */
#define number_of(key, table, used, most) number_in(key, table, sizeof *(table), used, most)
static int number_in(uint64_t key, void *table, size_t size, int64_t *used, int most) {
  size_t at = mix(1, key) >> 45;
  while (slots[at].index && slots[at].key != key) at = (at + 1) % SLOTS;
  if (!slots[at].index && *used < most && room_for(table + *used * size, size, *used))
    slots[at].key = key, slots[at].index = (*used)++;
  return slots[at].index;
}

static inline uint64_t combine(uint64_t hash, uint64_t more) { return hash = mix(hash, more), hash ^ hash >> 29; }

static void add_text(struct name *name, const void *text, int length) {
  if (samples->text_length + length > TEXT || !is_readable(text, length + !length)) return;
  if (!has_room(samples->text + samples->text_length, length)) return;
  memcpy(samples->text + samples->text_length, text, length);
  samples->text_length += length, name->length += length;
}

/* Sets `fresh` to a name that is still to be filled in. */
static int name_for(enum name_kind kind, uint64_t key, int number, struct name **fresh) {
  int index = number_of(combine(kind, key), samples->name, &samples->names, NAMES);
  *fresh = index && !samples->name[index].kind ? &samples->name[index] : NULL;
  if (*fresh) **fresh = (struct name){combine(kind, number), kind, samples->text_length, 0, number};
  return index;
}

static uint64_t hash_of(uint64_t hash, const char *text, int length) {
  while (length-- > 0) hash = combine(hash, *text++);
  return hash;
}

static int text_name(enum name_kind kind, const char *text, int number) {
  struct name *fresh;
  uint64_t hash = hash_of(number, text, strlen(text));
  int index = name_for(kind, hash, number, &fresh);
  if (fresh) add_text(fresh, text, strlen(text)), fresh->hash = hash;
  return index;
}

/* A library's number is the end of its code, by which another build of it is told. */
static int library_name(struct object *object) {
  static char path[1024];
  if (!object->name && is_readable(object->path, 1)) {
    long length = 0;
    if (!object->path[0]) path[MAX(0, readlink("/proc/self/exe", path, sizeof path - 1))] = 0;
    else if (object->path[0] != '/' && strchr(object->path, '/')) length = syscall(SYS_getcwd, path, 512);
    if (length > 0) path[length - 1] = '/';
    if (object->path[0]) path[sizeof path - 1] = 0, strncpy(path + MAX(0, length), object->path, sizeof path - 1 - MAX(0, length));
    object->name = text_name(LIBRARY, path, object->end - object->base);
  }
  return object->name;
}

/* In a full tree, time stays with the caller. */
static int frame_under(int parent, int name, uint32_t offset, uint32_t function) {
  uint64_t hash = combine(combine(samples->frame[parent].hash, samples->name[name].hash), offset + 1);
  int index = number_of(hash, samples->frame, &samples->frames, FRAMES);
  if (index) samples->frame[index] = (struct frame){hash, parent, name, offset, function};
  return index ? index : parent;
}

/* The innermost function that two stacks share. A caller has a lower number than its callees. */
static int shared_frame(int a, int b) {
  const struct frame *frame = samples->frame;
  while (a != b) {
    if (a && b && frame[a].parent == frame[b].parent && frame[a].name == frame[b].name && frame[a].function == frame[b].function) break;
    if (a > b) a = frame[a].parent; else b = frame[b].parent;
  }
  return a;
}

static void add_sample(struct entry sample) {
  for (;; sample.frame = samples->frame[sample.frame].parent) {
    uint64_t key = combine(combine(combine(0, sample.region), sample.frame), 2 * sample.state + sample.is_beside_main);
    int index = number_of(key, samples->entry, &samples->entries, sample.frame ? ENTRIES * 3 / 4 : ENTRIES);
    if (index) {
      struct amounts sum = samples->entry[index].amounts, more = sample.amounts;
      sample.amounts = (struct amounts){sum.samples + 1, sum.ns + more.ns, sum.cpu_ns + more.cpu_ns};
      samples->entry[index] = sample;
    }
    if (index || !sample.frame) return;
  }
}
