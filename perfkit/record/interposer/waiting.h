/* What others must know of a wait while it lasts: the rank's supervisor, which says where a run
   has stalled, and a main thread that waits for threads inside MPI. */

INLINED void begin_waiting(const struct call *call) {
  record->call_region = call->event.region, record->in_call = call->event.function;
  record->call_start = work_scale ? read_clock(CLOCK_MONOTONIC) : call->event.start;
  record->waiting = call->function->kind != FILE_IO;
}

static inline void end_waiting(void) { record->in_call = -1, record->waiting = false; }

/* How long the threads beside the main one have been inside MPI: any of them, and added up. */
struct in_mpi { int64_t any, summed; };

/* One enters (1) or leaves (-1). */
static struct in_mpi threads_in_mpi(int change) {
  static int64_t inside, since;
  static struct in_mpi ns;
  lock();
  int64_t time = now();
  ns.any += inside ? time - since : 0, ns.summed += inside * (time - since);
  since = time, inside += change;
  struct in_mpi so_far = ns;
  unlock();
  return so_far;
}

/* Python calls this as its main thread begins and ends a wait for other threads.
   Their summed time takes the place of the total's bytes. */
EXPORT void perfkit_await_threads(int ended) {
  static struct in_mpi before;
  struct in_mpi ns = threads_in_mpi(0);
  if (ended && ns.any > before.any && recording()) {
    lock();
    add_total(region_of(&main_state), AWAITED, 0, ns.summed - before.summed, ns.any - before.any);
    unlock();
  }
  before = ns;
}
