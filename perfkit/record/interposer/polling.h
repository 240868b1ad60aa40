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

static const char *end_sleep(int64_t start) {
  int error = errno;
  slept += now() - start;
  if (is_beside_main(current_state())) threads_in_mpi(-1);
  errno = error;
  return functions[polling.function].name;
}
