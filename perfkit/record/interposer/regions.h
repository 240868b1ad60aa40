/* Which region a thread is in: one of Python's, or a timer for a PETSc stage or event. */

struct thread_state {
  void **python; /* where Python keeps the thread's open region, whose address is its id */
  int64_t timer; /* the id of the innermost open timer, or 0 */
};
static struct thread_state main_state;
static __thread struct thread_state own_state;
static pthread_t main_thread;
static bool threads_overlap; /* MPI_THREAD_MULTIPLE, in a program that cannot tell us more */
static bool python_exited;
static void (*tell_python)(int moment, int64_t ns);

static struct { int64_t key, outer, python; } timer_state[TIMERS];
#define TIMER_INDEX(id) (FIRST_TIMER - (id))

static inline struct thread_state *current_state(void) {
  bool apart = own_state.python || (threads_overlap && !pthread_equal(pthread_self(), main_thread));
  return apart ? &own_state : &main_state;
}

static inline bool is_beside_main(const struct thread_state *state) { return state->python && state != &main_state; }

static inline int64_t python_region(const struct thread_state *state) {
  if (state->python && !python_exited) return (intptr_t)*state->python;
  return state == &main_state ? 0 : OTHER_THREAD;
}

static inline int64_t region_of(const struct thread_state *state) {
  int64_t python = python_region(state);
  return state->timer && timer_state[TIMER_INDEX(state->timer)].python == python ? state->timer : python;
}

/* The rank's supervisor sends SIGWINCH before it ends a program, to learn where that was.
   Others ignore that signal, even PETSc. It cuts a sleep short, so the program must not go on. */
static void note_region(int signal, siginfo_t *sent, void *context) {
  if (!record || sent->si_code != SI_USER) return;
  record->region = region_of(&main_state);
  raise(SIGSTOP);
}

/* Slurm ends a job by sending SIGTERM to every process. The handler has reset itself. */
static void note_region_and_end(int signal) {
  if (record) record->region = region_of(&main_state);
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

EXPORT void perfkit_attach(void (*callback)(int, int64_t)) {
  tell_python = callback, needs_lock = true;
  if (open_record()) answer_supervisor();
}
EXPORT int64_t *perfkit_follow(void **open_region) { /* the main thread calls first */
  struct thread_state *state = main_state.python ? &own_state : &main_state;
  state->python = open_region;
  return &state->timer;
}
EXPORT int64_t perfkit_region(void) { return region_of(current_state()); }
EXPORT void perfkit_detach(void) { tell_python = NULL, python_exited = true, note_libraries(); }

static inline bool recording(void) { return record && record->init_end && !record->finalize_start; }

static void settle_samples(int mark);

static void pass_moment(enum moment moment, int64_t ns) {
  if (record) ((int64_t *)record)[moment] = ns;
  if (tell_python) tell_python(moment, ns);
}

/* Save all totals at a moment that may bound the timed window. That is open from the first
   AT_READY to the first AT_STOP after the last. */
EXPORT void perfkit_mark(enum moment moment) {
  if (record && moment == AT_READY) record->stop = 0;
  if (!record || (moment <= AT_STOP && ((int64_t *)record)[moment])) return;
  struct saved *saved = &record->saved[moment];
  settle_samples(moment);
  int64_t ns = now();
  lock();
  if (!has_room(saved->total, record->totals * sizeof *saved->total) || !has_room(saved->timer, record->timers * sizeof *saved->timer))
    return unlock();
  for (int64_t i = 0; i < record->totals; i++) {
    const struct total *total = &record->total[i];
    saved->total[i] = (__typeof__(*saved->total)){total->calls, total->bytes, total->ns};
  }
  for (int64_t i = 0; i < record->timers; i++)
    saved->timer[i] = (__typeof__(*saved->timer)){record->timer[i].calls, record->timer[i].ns};
  for (int64_t id = main_state.timer; id; id = timer_state[TIMER_INDEX(id)].outer)
    saved->timer[TIMER_INDEX(id)].ns += ns - record->timer[TIMER_INDEX(id)].start;
  unlock();
  pass_moment(moment, ns);
}

/* `key` tells timers apart, and `name_of(number)` is asked only for a new one. */
static void start_timer(int64_t key, int number, int (*name_of)(int, const char **)) {
  static struct map timers;
  if (!recording()) return;
  lock();
  struct thread_state *state = current_state();
  int64_t parent = region_of(state);
  struct timer **timer = (struct timer **)lookup(&timers, mix(mix(mix(0, parent), state->timer), key));
  const char *name;
  if (!*timer && record->timers < TIMERS && HAS_ROOM(record->timer, record->timers) && !name_of(number, &name)) {
    timer_state[record->timers] = (__typeof__(*timer_state)){key, state->timer, python_region(state)};
    *timer = &record->timer[record->timers++];
    (*timer)->parent = parent;
    snprintf((*timer)->name, sizeof (*timer)->name, "%s", name);
  }
  if (*timer) state->timer = FIRST_TIMER - (*timer - record->timer), (*timer)->start = now();
  unlock();
}

static void stop_innermost_timer(struct thread_state *state, int64_t end) {
  struct timer *timer = &record->timer[TIMER_INDEX(state->timer)];
  timer->calls++, timer->ns += end - timer->start;
  add_event(&(struct event){timer->start, end, state->timer, TIMER_SPAN});
  state->timer = timer_state[TIMER_INDEX(state->timer)].outer;
}

/* Stop the innermost timer with a key in [low, high], and any that an error left open inside it. */
static void stop_timer(int64_t low, int64_t high) {
  if (!recording()) return;
  int64_t end = now();
  lock();
  struct thread_state *state = current_state();
  for (int64_t id = state->timer; id; id = timer_state[TIMER_INDEX(id)].outer) {
    if (timer_state[TIMER_INDEX(id)].key < low || timer_state[TIMER_INDEX(id)].key > high) continue;
    while (state->timer != timer_state[TIMER_INDEX(id)].outer) stop_innermost_timer(state, end);
    break;
  }
  unlock();
}
