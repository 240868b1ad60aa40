/* Which loaded file an address lies in. This runs in a signal handler, so it takes none of the
   loader's locks: it reads the loader's list as a debugger does, and tests memory before use. */

enum { OBJECTS = 2048, PAGE = 4096 };
static struct object { uintptr_t start, end, base; const int32_t *index; const char *path; int name; } objects[OBJECTS];
static int object_count;
static const struct link_map *last_listed;
static _Atomic int unloading; /* calls of dlclose under way */
static uintptr_t tested_pages[64]; /* within one sample */

/* The kernel reads a signal mask before it refuses the bad request, so this fails one way or the other. */
static bool is_mapped(uintptr_t address) {
  uintptr_t page = address / PAGE, *tested = &tested_pages[page % 64];
  if (!page || (*tested != page && syscall(SYS_rt_sigprocmask, -1, page * PAGE, NULL, 8) && errno == EFAULT)) return false;
  return *tested = page, true;
}
static bool is_readable(const void *at, size_t size) { return is_mapped((uintptr_t)at) && is_mapped((uintptr_t)at + size - 1); }
static uintptr_t word_at(uintptr_t at) { return at % 8 == 0 && is_mapped(at) ? *(uintptr_t *)at : 0; }

static void add_object(const struct link_map *loaded) {
  const ElfW(Ehdr) *elf = (void *)loaded->l_addr;
  const ElfW(Phdr) *segment = (void *)getauxval(AT_PHDR);
  int count = getauxval(AT_PHNUM);
  if (loaded->l_prev) {
    if (!is_readable(elf, sizeof *elf) || memcmp(elf->e_ident, ELFMAG, SELFMAG)) return;
    segment = (void *)(loaded->l_addr + elf->e_phoff), count = elf->e_phnum;
  }
  struct object object = {.base = loaded->l_addr, .path = loaded->l_name};
  for (; count-- && is_readable(segment, sizeof *segment); segment++) {
    uintptr_t start = object.base + segment->p_vaddr;
    if (segment->p_type == PT_GNU_EH_FRAME) object.index = (void *)start;
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
      object.start = object.start ? object.start : start, object.end = start + segment->p_memsz;
  }
  int at = object_count++;
  for (; at && objects[at - 1].start > object.start; at--) objects[at] = objects[at - 1];
  objects[at] = object;
}

static void list_new_objects(void) {
  const struct link_map *next = _r_debug.r_map;
  if (last_listed) next = is_readable(last_listed, sizeof *next) ? last_listed->l_next : NULL;
  for (; _r_debug.r_state == RT_CONSISTENT && object_count < OBJECTS && is_readable(next, sizeof *next); next = next->l_next)
    add_object(last_listed = next);
}

static struct object *object_at(uintptr_t address) {
  int low = 0, high = object_count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (objects[middle].start <= address) low = middle + 1; else high = middle;
  }
  return low && address < objects[low - 1].end ? &objects[low - 1] : NULL;
}
