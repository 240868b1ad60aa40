/* Samples each thread's stack. A timer on its CPU clock finds it at work, and never cuts a sleep
   short. Calls that may block are timed instead, and sampled as they return, once enough of their
   time has added up. Any other time off the processor goes to the function that held throughout. */

enum { INTERVAL_NS = 4000000, ENOUGH_NS = 2000000 };
enum { EMULATED_CALL_NS = 20000 }; /* only the replay knows their lengths, so callers share them by number */

static __thread struct sampled_thread {
  bool on, is_main;
  volatile uintptr_t inside;  /* the stack frame of the timed call that it is in, or 0 */
  int64_t wall, cpu, switches; /* at its last sample */
  int64_t timed;               /* in timed calls since then */
  int64_t owed[IN_MPI_IO + 1], owed_cpu[2]; /* not yet given to a stack; CPU time of work, and of calls */
  int last_frame, timer;
  void *signal_stack;
} sampled;

static bool is_sampling;
static atomic_flag stacks_locked = ATOMIC_FLAG_INIT;

/* No thread waits long, since the holder may be the code that it interrupted. It is sampled later. */
static bool lock_stacks(void) {
  for (int tries = sampled.is_main ? 20000 : 200; atomic_flag_test_and_set(&stacks_locked);)
    if (!tries--) return false;
  memset(tested_pages, 0, sizeof tested_pages);
  if (!unloading && is_sampling && (samples || (is_sampling = open_samples()))) return true;
  return release(&stacks_locked), false;
}

static int current_stack(const ucontext_t *context) {
  static struct native_frame native[MOST_FRAMES];
  static uintptr_t codes[MOST_FRAMES];
  list_new_objects();
  int frame = 0, in_python = python_stack(codes), count = unwind(context, in_python ? python.evaluator : 0, native);
  while (in_python--) frame = frame_under(frame, code_name(codes[in_python]), 0, 0);
  bool is_filling = samples->frames > FRAMES / 2 || samples->entries > ENTRIES / 2; /* so give up lines */
  while (count--) {
    struct object *object = object_at(native[count].pc);
    uintptr_t function = native[count].function, pc = !count && is_filling && function ? function : native[count].pc;
    frame = object ? frame_under(frame, library_name(object), pc - object->base, function ? function - object->base : 0)
                   : frame_under(frame, 0, 0, 0);
  }
  return frame;
}

static void charge(int frame, enum state state, int64_t cpu_ns) {
  int64_t region = region_of(current_state());
  add_sample((struct entry){region, frame, state, !sampled.is_main, {1, sampled.owed[state], cpu_ns}, sampled.wall});
  sampled.owed[state] = 0;
}

/* Divide the time since the last sample. A thread that only waited for a core was not blocked. */
static void divide_time(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  int64_t wall = read_clock(CLOCK_MONOTONIC), cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
  int64_t used = cpu - sampled.cpu, own = MAX(0, wall - sampled.wall - sampled.timed), working = MIN(own, used);
  bool blocked = usage.ru_nvcsw != sampled.switches;
  sampled.owed[RUNNING] += blocked ? working : own;
  sampled.owed[BLOCKED] += blocked ? own - working : 0;
  sampled.owed_cpu[0] += working, sampled.owed_cpu[1] += used - working;
  sampled.wall = wall, sampled.cpu = cpu, sampled.switches = usage.ru_nvcsw, sampled.timed = 0;
}

static void take_sample(const ucontext_t *context, enum state state, const char *call) {
  if (!lock_stacks()) return;
  if (!work_scale) divide_time();
  else if (state == RUNNING) sampled.owed[RUNNING] = sampled.owed_cpu[0] = INTERVAL_NS; /* it shares its core */
  int frame = current_stack(context), previous = sampled.last_frame ? sampled.last_frame : frame;
  if (sampled.owed[BLOCKED] > ENOUGH_NS / 4) charge(shared_frame(previous, frame), BLOCKED, 0);
  sampled.last_frame = frame;
  int64_t *cpu_ns = &sampled.owed_cpu[state != RUNNING], taken = MIN(*cpu_ns, sampled.owed[state]);
  if (state != BLOCKED) charge(call ? frame_under(frame, text_name(CALL, call, 0), 0, 0) : frame, state, taken), *cpu_ns -= taken;
  release(&stacks_locked), note_alive();
}

static void on_timer(int signal, siginfo_t *sent, void *context) {
  int error = errno;
  if (sampled.on && !reading_clock && sampled.inside <= STACK_POINTER((ucontext_t *)context)) {
    sampled.inside = 0; /* in case the program has jumped out of a call */
    take_sample(context, RUNNING, NULL);
  }
  errno = error;
}

/* Around a call that may block. A call inside another is left to that one. */
static inline bool enter_call(void *frame) {
  return sampled.on && sampled.inside <= (uintptr_t)frame && (sampled.inside = (uintptr_t)frame);
}

static __attribute__((noinline)) void sample_call(enum state state, const char *call) {
  int error = errno;
  ucontext_t context;
  if (!getcontext(&context)) take_sample(&context, state, call);
  errno = error;
}

static inline void leave_call(enum state state, const char *call, int64_t ns) {
  sampled.timed += ns;
  if ((sampled.owed[state] += ns) > ENOUGH_NS) sample_call(state, call);
  sampled.inside = 0;
}

/* For time that belongs to no stack, as in MPI_Init. */
static void skip_time(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  sampled.wall = read_clock(CLOCK_MONOTONIC), sampled.cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
  sampled.switches = usage.ru_nvcsw, sampled.timed = sampled.inside = 0;
}

/* Give out the blocked time so far. `mark` is one at which to save all totals, or -1. */
static void settle_samples(int mark) {
  if (!sampled.on) return;
  uintptr_t inside = sampled.inside;
  sampled.inside = UINTPTR_MAX;
  if (read_clock(CLOCK_MONOTONIC) - sampled.wall - sampled.timed > 2 * INTERVAL_NS) sample_call(BLOCKED, NULL);
  bool is_locked = false;
  for (int tries = 0; mark >= 0 && samples && tries < 1000 && is_sampling && !(is_locked = lock_stacks()); tries++) sched_yield();
  if (is_locked) {
    bool fits = has_room(samples->saved[mark], samples->entries * sizeof(struct amounts));
    for (int64_t i = 0; fits && i < samples->entries; i++) samples->saved[mark][i] = samples->entry[i].amounts;
    release(&stacks_locked);
  }
  sampled.inside = inside;
}

WRAP(int, dlclose, (void *library)) {
  note_libraries();
  unloading++;
  acquire(&stacks_locked), release(&stacks_locked); /* no sample is under way, and none will start */
  int result = NEXT(dlclose)(library);
  acquire(&stacks_locked);
  object_count = 0, last_listed = NULL, forget_rules();
  release(&stacks_locked), unloading--;
  return result;
}

/* Sets the layout, or with NULL withdraws it. Returns the code objects that it leads to now. */
EXPORT int perfkit_sample_python(const struct python_layout *layout, uintptr_t *codes) {
  uintptr_t inside = sampled.inside;
  sampled.inside = UINTPTR_MAX, acquire(&stacks_locked);
  memset(tested_pages, 0, sizeof tested_pages);
  python = layout ? *layout : (struct python_layout){0};
  int count = python_stack(codes);
  release(&stacks_locked), sampled.inside = inside;
  return count;
}
