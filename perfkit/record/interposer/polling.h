/* A loop of failed polls is one stretch of waiting, even if it sleeps between them. */

/* Polls this close together follow each other. A rank that has slept or shares its core comes
   back to cold caches, which slow Python most. */
enum { POLL_GAP_NS = 2000, COLD_GAP_NS = 5000, COLD_SLOW_GAP_NS = 25000, WAKING_NS = 200000 };

static __thread bool inside_mpi;
static __thread struct event polling; /* the current stretch of failed polls, if start is set */
static __thread int64_t slept;        /* since the last of them */

static void end_polling(void) {
  if (polling.start) add_if_long(&polling), add_event(&polling), polling.start = 0;
}

static inline bool follows_polling(const struct event *event) {
  int64_t gap = event->start - polling.end, blocked = event->blocked - polling.blocked;
  if (!work_scale) return gap - slept < (slept ? WAKING_NS : POLL_GAP_NS);
  return gap - blocked < (tell_python || blocked ? COLD_SLOW_GAP_NS : COLD_GAP_NS) * work_scale + blocked / 10;
}

/* When a sleep began, if it comes straight after a failed poll; otherwise 0. */
static int64_t begin_sleep(void) {
  if (!polling.start || inside_mpi || work_scale || !recording()) return 0;
  int64_t start = now();
  if (start - polling.end - slept > WAKING_NS) return 0;
  if (is_beside_main(current_state())) threads_in_mpi(1);
  return start;
}

static void end_sleep(int64_t start) {
  int error = errno;
  slept += now() - start;
  if (is_beside_main(current_state())) threads_in_mpi(-1);
  errno = error;
}

#define WRAP_SLEEP(type, name, parameters, arguments, only_sleeps) \
  WRAP(type, name, parameters) { \
    int64_t start = only_sleeps ? begin_sleep() : 0; \
    type result = NEXT(name) arguments; \
    if (start) end_sleep(start); \
    return result; \
  }
WRAP_SLEEP(unsigned, sleep, (unsigned seconds), (seconds), true)
WRAP_SLEEP(int, usleep, (useconds_t span), (span), true)
WRAP_SLEEP(int, nanosleep, (const struct timespec *span, struct timespec *left), (span, left), true)
WRAP_SLEEP(int, clock_nanosleep, (clockid_t clock, int flags, const struct timespec *span, struct timespec *left),
           (clock, flags, span, left), true)
WRAP_SLEEP(int, select, (int files, fd_set *in, fd_set *out, fd_set *failed, struct timeval *span),
           (files, in, out, failed, span), !files) /* time.sleep, before Python 3.11 */
