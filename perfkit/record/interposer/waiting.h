/* What others must know of a call while it lasts: the rank's supervisor, which looks for a
   deadlock, and a main thread that waits for threads inside MPI. */

/* Threads are numbered in order, so those that MPI_Init starts lie between two of these. */
static int newest_thread(void) {
  int newest = 0;
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; threads && (entry = readdir(threads));)
    if (atoi(entry->d_name) > newest) newest = atoi(entry->d_name);
  if (threads) closedir(threads);
  return newest;
}

static inline bool is_predefined(MPI_Op op) {
  return op == MPI_SUM || op == MPI_MAX || op == MPI_MIN || op == MPI_PROD || op == MPI_LAND ||
         op == MPI_LOR || op == MPI_LXOR || op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR ||
         op == MPI_MAXLOC || op == MPI_MINLOC;
}

/* A file, the program's own reduction or a process outside the run may take any time. If the call
   leaves such a thing going, so may every later call. */
static inline bool waits_only_for_ranks(const struct call *call) {
  static bool never;
  enum kind kind = call->function->kind;
  bool outside = kind == SPAWN || kind == CONNECT;
  if (kind != FILE_IO && !outside && !(HAS(op) && !is_predefined(ARGUMENT(MPI_Op, op))))
    return !never && kind != FREE;
  never |= outside || HAS(request);
  return false;
}

static inline void begin_waiting(const struct call *call) {
  record->call_region = call->event.region, record->call_start = call->event.start;
  record->in_call = call->event.function;
  record->waiter = waits_only_for_ranks(call) ? thread_id() : 0;
}

static inline void end_waiting(void) { record->in_call = -1, record->waiter = 0; }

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
    add_total(region_of(&main_line), AWAITED, 0, ns.summed - before.summed, ns.any - before.any);
    unlock();
  }
  before = ns;
}
