/* The one path that every wrapped MPI call takes. build.py writes the table and the wrappers. */

#include "library.h"
#include "petsc.h"
#include "communicators.h"
#include "operations.h"
#include "waiting.h"
#include "polling.h"
#include "placement.h"
#include "folding.h"

INLINED int call_real(const struct call *call) {
  struct entry_point *entry = call->entry;
  if (!entry->next && !(entry->next = next_definition(entry->name))) return MPI_ERR_OTHER;
  word *a = call->arguments;
  return entry->next(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

/* A moment that all ranks share, by which a trace aligns the clocks of different hosts. */
static int64_t synchronise(void) {
  if (!trace_capacity) return 0;
  watch_spinning(SPIN_NS);
  REAL(Barrier)(MPI_COMM_WORLD), REAL(Barrier)(MPI_COMM_WORLD);
  watch_spinning(0);
  return now();
}

/* Where many instances start together, the rank's supervisor holds this pipe open until then. */
static void pass_start_barrier(void) {
  const char *path = variable("PERFKIT_BARRIER_MPI");
  int barrier = path ? TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC)) : -1;
  if (barrier >= 0) TEMP_FAILURE_RETRY(read(barrier, &(char){0}, 1)), close(barrier);
}

static void name_unfinalized(int status, void *unused) {
  if (!status && !inside_mpi && recording()) lock(), name_peers(), unlock();
}

static int initialize(struct call *call) {
  mpi_symbol("PMPI_Comm_rank");
  if (open_record()) strncpy(record->mpi_library, mpi_path, sizeof record->mpi_library - 1);
  if (record && mpi_path[0] && !built_for_it && variable("PERFKIT_MPI_GUESSED"))
    describe_mpi(), _exit(1); /* the sweep reads which MPI this is, and starts again with that one's launcher */
  inside_mpi = true, stop_clock();
  settle_samples(-1), enter_call(__builtin_frame_address(0));
  pass_moment(AT_INIT_START, now());
  struct cpus before = own_cpus();
  int result = call_real(call);
  if (record) note_cpus(&before);
  if (result == MPI_SUCCESS) pass_start_barrier();
  if (result == MPI_SUCCESS && record && built_for_it) {
    int rank, size, level;
    REAL(Comm_rank)(MPI_COMM_WORLD, &rank), REAL(Comm_size)(MPI_COMM_WORLD, &size);
    REAL(Query_thread)(&level);
    record->rank = rank, communicator(MPI_COMM_WORLD), answer_supervisor(), hook_progress();
    if (!tell_python) main_thread = pthread_self(), threads_overlap = level == MPI_THREAD_MULTIPLE;
    needs_lock |= level == MPI_THREAD_MULTIPLE, on_exit(name_unfinalized, NULL);
    record->size = size, record->first_sync = synchronise();
    pass_moment(AT_INIT_END, now());
  }
  inside_mpi = false, skip_time(), resume_clock();
  return result;
}

static struct entry_point *finalizing;

static int finalize_now(void) {
  inside_mpi = true, stop_clock();
  record->call_start = read_clock(CLOCK_MONOTONIC), record->waiting = true;
  settle_samples(-1), enter_call(__builtin_frame_address(0));
  record->last_sync = synchronise(), has_hook = false;
  lock(), name_peers(), unlock();
  int result = call_real(&(struct call){.arguments = (word[13]){0}, .entry = finalizing});
  end_waiting(), pass_moment(AT_FINALIZE_END, now()), skip_time(), resume_clock();
  return result;
}

__attribute__((destructor)) static void note_exit(void) { if (record) record->exit = now(); }

static void finalize_on_success(int status, void *unused) { if (!status) finalize_now(); }

static int finalize(struct event *event) {
  event->start = event->end = record->finalize_start = now(), event->blocked = folded.blocked;
  note_memory(); /* before MPI unloads its parts */
  lock(), end_polling();
  while (main_state.timer) stop_innermost_timer(&main_state, record->finalize_start);
  add_event(event), unlock();
  pass_moment(AT_FINALIZE_START, event->start);
  /* mpi4py finalizes before Python's exit status is known. A rank that is failing would wait here
     for ranks that wait for it, so leave that to the exit. */
  return python_exited ? on_exit(finalize_on_success, NULL) : finalize_now();
}

/* Where the caller ignores statuses, put in our own. Keep the requests that the call will clear. */
INLINED void prepare(struct call *call, MPI_Status *status) {
  static __thread void *spare;
  static __thread int spare_length;
  if (HAS(status) && ARGUMENT(MPI_Status *, status) == MPI_STATUS_IGNORE)
    call->arguments[HAS(status) - 1] = (word)status;
  if (!trace_capacity || call->function->kind != COMPLETE) return;
  int length = HAS(length) ? ARGUMENT(int, length) : 1;
  if (length <= 0) return;
  if (length > spare_length)
    spare = realloc(spare, (spare_length = length) * (sizeof(MPI_Request) + sizeof(MPI_Status)));
  call->requests = memcpy(spare, ARGUMENT(void *, requests), length * sizeof(MPI_Request));
  if (HAS(statuses) && ARGUMENT(MPI_Status *, statuses) == MPI_STATUSES_IGNORE)
    call->arguments[HAS(statuses) - 1] = (word)(call->requests + length);
}

INLINED void account(struct call *call, bool succeeded, void *caller) {
  struct event *event = &call->event;
  bool poll = HAS(flag) || HAS(done);
  bool in_vain = succeeded && poll && !*(HAS(flag) ? ARGUMENT(int *, flag) : ARGUMENT(int *, done));
  int64_t ns = event->end - event->start;
  if (polling.start) {
    if (poll && follows_polling(event) && event->region == polling.region)
      ns = event->end - polling.end, event->start = polling.start, polling.start = 0;
    end_polling();
  }
  int64_t bytes = succeeded && !in_vain ? report_operations(call) : 0;
  add_total(event->region, event->function, library_of(caller), bytes, ns);
  if (in_vain) {
    polling = *event, slept = 0;
    return;
  }
  add_if_long(event);
  event->bytes = bytes;
  if (!call->traced) add_event(event);
}

INLINED int handle(int number, struct entry_point *entry, word *arguments, void *caller) {
  struct call *call = &(struct call){&functions[number], arguments, entry->large, {.function = number}, .entry = entry};
  enum kind kind = call->function->kind;
  if (kind == INIT && !inside_mpi) return initialize(call);
  if (!recording()) return call_real(call);
  if (kind == FREE) lock(), forget_communicator(*(MPI_Comm *)arguments[0]), unlock();
  if (inside_mpi) return call_real(call);
  if (kind == FINALIZE) return finalizing = entry, finalize(&call->event);
  if (kind == PCONTROL) {
    int level = arguments[0];
    if (level == 0 || level == 1) perfkit_mark(level ? AT_READY : AT_STOP);
    return call_real(call);
  }

  MPI_Status status;
  bool is_sampled = enter_call(__builtin_frame_address(0));
  int64_t ns;
  if (kind != FILE_IO) stop_clock();
  prepare(call, &status);
  struct thread_state *state = current_state();
  bool beside_main = is_beside_main(state) && kind != FILE_IO;
  call->event.region = region_of(state);
  inside_mpi = true;
  if (beside_main) threads_in_mpi(1);
  MPI_Comm file_comm;
  bool joins = work_scale && (HAS(file) || HAS(opened) || HAS(closed));
  if (joins) join_for_file(call, &file_comm);
  call->event.start = now(), call->event.blocked = folded.blocked;
  begin_waiting(call);
  bool only_starts = HAS(request) || kind == START, may_wait = !(only_starts || HAS(flag) || kind == FILE_IO);
  watch_spinning(joins ? FILE_SPIN_NS : may_wait * SPIN_NS);
  int result = call_real(call);
  watch_spinning(0);
  call->event.end = now(), ns = call->event.end - call->event.start;
  if (joins) report_file_join(call, file_comm, result == MPI_SUCCESS);
  if (beside_main) threads_in_mpi(-1);
  lock();
  if (HAS(newcomm) && result == MPI_SUCCESS && *ARGUMENT(MPI_Comm *, newcomm) != MPI_COMM_NULL) {
    forget_communicator(*ARGUMENT(MPI_Comm *, newcomm));
    if (trace_capacity) communicator(*ARGUMENT(MPI_Comm *, newcomm)); /* in the same order on all */
  }
  account(call, result == MPI_SUCCESS, caller);
  unlock();
  if (is_sampled) leave_call(kind == FILE_IO ? IN_MPI_IO : IN_MPI, call->function->name, work_scale ? EMULATED_CALL_NS / (only_starts ? 100 : 1) : ns);
  if (polling.start) yield_after_poll();
  inside_mpi = false, end_waiting();
  if (kind != FILE_IO) resume_clock();
  return result;
}

/* The most frequent functions each get a copy, from which the compiler drops what concerns others. */
#define PATH(name, which) \
  static __attribute__((noinline)) int name(int number, struct entry_point *entry, word *arguments, void *caller) { \
    return handle(which, entry, arguments, caller); \
  }
PATH(intercept, number)
