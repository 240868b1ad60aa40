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

/* How long any thread beside the main one has been inside MPI. One enters (1) or leaves (-1). */
static int64_t threads_in_mpi(int change) {
  static int64_t inside, since, ns;
  lock();
  int64_t time = now(), so_far = ns += inside ? time - since : 0;
  since = time, inside += change;
  unlock();
  return so_far;
}

/* Python calls this as its main thread begins and ends a wait for other threads. */
EXPORT void perfkit_await_threads(int ended) {
  static int64_t before;
  int64_t ns = threads_in_mpi(0);
  if (ended && ns > before && recording())
    lock(), add_total(region_of(&main_line), AWAITED, 0, 0, ns - before), unlock();
  before = ns;
}
