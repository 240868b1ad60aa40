/* Gives every thread a sampling timer, and keeps its signal out of the program's way. */

enum { SIGNAL_STACK = 1 << 17, THREADS_SAMPLED = 1 << 12 };
#define SAMPLE_SIGNAL (SIGRTMAX - 5)

static _Atomic int timers[THREADS_SAMPLED]; /* each plus 1 */
static pthread_key_t thread_end;

static void start_thread_timer(bool is_main) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
  int timer, slot = 0;
  event._sigev_un._tid = syscall(SYS_gettid);
  if (!is_sampling || syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer)) return;
  while (slot < THREADS_SAMPLED && !atomic_compare_exchange_strong(&timers[slot], &(int){0}, timer + 1)) slot++;
  if (slot == THREADS_SAMPLED) return (void)syscall(SYS_timer_delete, timer);

  /* The handler gets a stack of its own, since the program's may be a small coroutine's. */
  stack_t stack = {0};
  if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE) {
    stack = (stack_t){mmap(NULL, SIGNAL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, SIGNAL_STACK};
    if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, NULL), sampled.signal_stack = stack.ss_sp;
  }
  sampled = (struct sampled_thread){true, is_main, .timer = slot, .signal_stack = sampled.signal_stack};
  skip_time(), pthread_setspecific(thread_end, &sampled);
  sigset_t ours;
  sigemptyset(&ours), sigaddset(&ours, SAMPLE_SIGNAL), pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
  syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){{0, INTERVAL_NS}, {0, INTERVAL_NS}}, NULL);
}

static void delete_timer(int slot) {
  int timer = atomic_exchange(&timers[slot], 0);
  if (timer) syscall(SYS_timer_delete, timer - 1);
}

static void end_thread_timer(void *unused) {
  sampled.on = false, delete_timer(sampled.timer);
  stack_t stack;
  if (!sigaltstack(NULL, &stack) && stack.ss_sp == sampled.signal_stack) sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
  if (sampled.signal_stack) munmap(sampled.signal_stack, SIGNAL_STACK);
}

/* A forked process has no timers, and gets a file of its own. */
static void sample_child(void) {
  for (int i = 0; i < object_count; i++) objects[i].name = 0;
  memset(timers, 0, sizeof timers), release(&stacks_locked);
  samples = NULL, unloading = 0, sampled.on = false;
  start_thread_timer(true);
}

/* A program that wants the signal for itself gets it, and sampling ends. One that merely resets or
   ignores all signals is not told otherwise. */
static bool keeps_signal(int signal, void (*handler)(int));

WRAP(int, sigaction, (int signal, const struct sigaction *action, struct sigaction *before)) {
  if (!keeps_signal(signal, action ? action->sa_handler : SIG_DFL)) return NEXT(sigaction)(signal, action, before);
  if (before) *before = (struct sigaction){.sa_handler = SIG_DFL};
  return 0;
}

static void start_sampling(void) {
  static bool tried; /* a library's constructor may start a thread before ours runs */
  if (tried || !(tried = true) || !variable("PERFKIT_SAMPLE") || !variable("PERFKIT_RECORD")) return;
  struct sigaction ours = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
  sigfillset(&ours.sa_mask); /* so that no handler of the program's can jump out of this one */
  sigdelset(&ours.sa_mask, SIGSEGV), sigdelset(&ours.sa_mask, SIGBUS);
  is_sampling = !pthread_key_create(&thread_end, end_thread_timer) && !NEXT(sigaction)(SAMPLE_SIGNAL, &ours, NULL);
  pthread_atfork(NULL, NULL, sample_child);
}

__attribute__((constructor)) static void sample_main_thread(void) { start_sampling(), start_thread_timer(true); }
__attribute__((destructor)) static void sample_end(void) { settle_samples(-1); }

struct thread_start { void *(*run)(void *), *argument; };
static void *sampled_start(void *given) {
  struct thread_start start = *(struct thread_start *)given;
  free(given), start_thread_timer(false);
  return start.run(start.argument);
}

WRAP(int, pthread_create, (pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument)) {
  struct thread_start *start = (start_sampling(), is_sampling) ? malloc(sizeof *start) : NULL;
  if (!start) return NEXT(pthread_create)(thread, how, run, argument);
  *start = (struct thread_start){run, argument};
  int error = NEXT(pthread_create)(thread, how, sampled_start, start);
  if (error) free(start);
  return error;
}

static bool keeps_signal(int signal, void (*handler)(int)) {
  if (signal != SAMPLE_SIGNAL || !is_sampling) return false;
  if (handler == SIG_DFL || handler == SIG_IGN) return true;
  if (lock_stacks()) samples->was_displaced = true, release(&stacks_locked);
  is_sampling = false;
  for (int slot = 0; slot < THREADS_SAMPLED; slot++) delete_timer(slot);
  return NEXT(sigaction)(signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), false; /* drops any pending */
}

WRAP(sighandler_t, signal, (int number, sighandler_t handler)) {
  return keeps_signal(number, handler) ? SIG_DFL : NEXT(signal)(number, handler);
}

/* Nor does a thread that waits for any signal get this one. */
#define OTHER_SIGNALS ({ others = *set; if (is_sampling) sigdelset(&others, SAMPLE_SIGNAL); &others; })
#define WRAP_SIGNAL_SET(name, parameters, arguments) \
  WRAP(int, name, parameters) { sigset_t others; return NEXT(name) arguments; }
WRAP_SIGNAL_SET(sigwait, (const sigset_t *set, int *got), (OTHER_SIGNALS, got))
WRAP_SIGNAL_SET(sigwaitinfo, (const sigset_t *set, siginfo_t *got), (OTHER_SIGNALS, got))
WRAP_SIGNAL_SET(sigtimedwait, (const sigset_t *set, siginfo_t *got, const void *limit), (OTHER_SIGNALS, got, limit))
WRAP_SIGNAL_SET(signalfd, (int file, const sigset_t *set, int flags), (file, OTHER_SIGNALS, flags))
