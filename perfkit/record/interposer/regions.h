/* Which region a thread is in: one of Python's, or a timer for a PETSc stage or event. */

struct line {
  void **python; /* where Python keeps the thread's open region, whose address is its id */
  int64_t timer; /* the id of the innermost open timer, or 0 */
};
static struct line main_line;
static __thread struct line own_line;
static pthread_t main_thread;
static bool threads_overlap; /* MPI_THREAD_MULTIPLE, in a program that cannot tell us more */
static bool python_exited;
static void (*tell_python)(int finalizing);

static struct { int64_t key, outer, python; } timer_state[TIMERS];
#define TIMER_INDEX(id) (FIRST_TIMER - (id))

static inline struct line *current_line(void) {
  bool apart = own_line.python || (threads_overlap && !pthread_equal(pthread_self(), main_thread));
  return apart ? &own_line : &main_line;
}

static inline int64_t python_region(const struct line *line) {
  if (line->python && !python_exited) return (intptr_t)*line->python;
  return line == &main_line ? 0 : OTHER_THREAD;
}

static inline int64_t region_of(const struct line *line) {
  int64_t python = python_region(line);
  return line->timer && timer_state[TIMER_INDEX(line->timer)].python == python ? line->timer : python;
}

/* The rank's supervisor sends SIGWINCH before it ends a program, to learn where that was.
   Others ignore that signal, even PETSc. It cuts a sleep short, so the program must not go on. */
static void note_region(int signal, siginfo_t *sent, void *context) {
  if (!record || sent->si_code != SI_USER) return;
  record->region = region_of(&main_line);
  raise(SIGSTOP);
}

/* Slurm ends a job by sending SIGTERM to every process. The handler has reset itself. */
static void note_region_and_end(int signal) {
  if (record) record->region = region_of(&main_line);
  raise(signal);
}

static void handle_if_free(int signal, struct sigaction ours) {
  struct sigaction present;
  if (!sigaction(signal, NULL, &present) && present.sa_handler == SIG_DFL) sigaction(signal, &ours, NULL);
}

static void answer_supervisor(void) {
  handle_if_free(SIGWINCH, (struct sigaction){.sa_sigaction = note_region, .sa_flags = SA_SIGINFO | SA_RESTART});
  handle_if_free(SIGTERM, (struct sigaction){.sa_handler = note_region_and_end, .sa_flags = SA_RESETHAND});
}

EXPORT void perfkit_attach(void (*callback)(int)) {
  tell_python = callback;
  if (open_record()) answer_supervisor();
}
EXPORT int64_t *perfkit_follow(void **open_region) { /* the main thread calls first */
  struct line *line = main_line.python ? &own_line : &main_line;
  line->python = open_region;
  return &line->timer;
}
EXPORT int64_t perfkit_region(void) { return region_of(current_line()); }
EXPORT void perfkit_detach(void) { tell_python = NULL, python_exited = true; }

static inline bool recording(void) { return record && record->init_end && !record->finalize_start; }

/* `key` tells timers apart, and `name_of(number)` is asked only for a new one. */
static void start_timer(int64_t key, int number, int (*name_of)(int, const char **)) {
  static struct map timers;
  if (!recording()) return;
  lock();
  struct line *line = current_line();
  int64_t parent = region_of(line);
  struct timer **timer = (struct timer **)lookup(&timers, mix(mix(mix(0, parent), line->timer), key));
  const char *name;
  if (!*timer && record->timers < TIMERS && !name_of(number, &name)) {
    timer_state[record->timers] = (__typeof__(*timer_state)){key, line->timer, python_region(line)};
    *timer = &record->timer[record->timers++];
    (*timer)->parent = parent;
    snprintf((*timer)->name, sizeof (*timer)->name, "%s", name);
  }
  if (*timer) line->timer = FIRST_TIMER - (*timer - record->timer), (*timer)->start = now();
  unlock();
}

static void stop_innermost_timer(struct line *line, int64_t end) {
  struct timer *timer = &record->timer[TIMER_INDEX(line->timer)];
  timer->calls++, timer->ns += end - timer->start;
  add_event(&(struct event){timer->start, end, line->timer, TIMER_SPAN});
  line->timer = timer_state[TIMER_INDEX(line->timer)].outer;
}

/* Stop the innermost timer with a key in [low, high], and any that an error left open inside it. */
static void stop_timer(int64_t low, int64_t high) {
  if (!recording()) return;
  int64_t end = now();
  lock();
  struct line *line = current_line();
  for (int64_t id = line->timer; id; id = timer_state[TIMER_INDEX(id)].outer) {
    if (timer_state[TIMER_INDEX(id)].key < low || timer_state[TIMER_INDEX(id)].key > high) continue;
    while (line->timer != timer_state[TIMER_INDEX(id)].outer) stop_innermost_timer(line, end);
    break;
  }
  unlock();
}
