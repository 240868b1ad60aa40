/* Reads the calling thread's Python frames, by offsets that record/frames.py has found and checked. */

static struct python_layout {
  void *(*thread_state)(void);
  int64_t evaluator, code_type;          /* addresses */
  int64_t first, within, code, previous; /* the first frame is `within` another structure, unless that is -1 */
  int64_t name, file, line;              /* in a code object */
  int64_t string_headers[2];
} python;

static int python_stack(uintptr_t *codes) {
  int count = 0;
  uintptr_t state = python.thread_state ? (uintptr_t)python.thread_state() : 0;
  uintptr_t frame = state ? word_at(state + python.first) : 0;
  if (frame && python.within >= 0) frame = word_at(frame + python.within);
  for (int steps = 0; frame && count < MOST_FRAMES && steps < 2 * MOST_FRAMES; steps++) {
    uintptr_t code = word_at(frame + python.code) & -8;
    if (word_at(code + 8) == (uintptr_t)python.code_type) codes[count++] = code;
    frame = word_at(frame + python.previous);
  }
  return count;
}

/* A string is kept as it lies in memory, after the sizes of a character and of the whole. */
static void add_string(struct name *name, uintptr_t string) {
  int64_t state = word_at(string + 32), length = word_at(string + 16), header = python.string_headers[!(state & 64)];
  int32_t sizes[2] = {state >> 2 & 7, MIN(MAX(0, length), 500) * (state >> 2 & 7)};
  if (!is_readable((void *)string + header, sizes[1] + 1)) sizes[1] = 0;
  add_text(name, sizes, sizeof sizes), add_text(name, (void *)string + header, sizes[1]);
}

static int code_name(uintptr_t code) {
  uintptr_t name = word_at(code + python.name), file = word_at(code + python.file);
  int line = word_at(code + (python.line & -8)) >> python.line % 8 * 8;
  struct name *fresh;
  uint64_t key = combine(combine(combine(code, name), file), line);
  int index = name_for(PYTHON_CODE, key, line, &fresh);
  if (fresh) {
    add_string(fresh, name), add_string(fresh, file);
    fresh->hash = hash_of(line, samples->text + fresh->at, fresh->length);
  }
  return index;
}
