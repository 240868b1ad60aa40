/* Times the C library's calls that may block, for the sampler. Arguments pass as machine words. */

static int64_t begin_call(void *frame) { return !reading_clock && enter_call(frame) ? now() : 0; }

/* Whether a read or write is of a file is asked only when it is to be sampled. Waiting for what a
   socket or a pipe brings is not I/O, but printing is. */
static void end_call(int64_t start, const char *call, int file, bool writes) {
  int64_t ns = now() - start;
  enum state state = IN_FILE;
  struct stat kind;
  int error = errno;
  if (file >= 0 && sampled.owed[IN_FILE] + ns > ENOUGH_NS && !fstat(file, &kind) && !S_ISREG(kind.st_mode))
    if (S_ISSOCK(kind.st_mode) || !writes) state = WAITING, sampled.owed[WAITING] += sampled.owed[IN_FILE], sampled.owed[IN_FILE] = 0;
  errno = error;
  leave_call(state, call, ns);
}

#define WORDS (intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f)
#define TIMED(name, matters, ending) \
  WRAP(intptr_t, name, WORDS) { \
    int64_t start = (matters) ? begin_call(__builtin_frame_address(0)) : 0; \
    intptr_t result = NEXT(name)(a, b, c, d, e, f); \
    if (start) ending; \
    return result; \
  }

#define READS(name) TIMED(name, true, end_call(start, #name, a, false))
#define WRITES(name) TIMED(name, true, end_call(start, #name, a, true))
#define OF_FILES(name) TIMED(name, true, end_call(start, #name, -1, true))
READS(read) READS(readv) READS(__read_chk) WRITES(write) WRITES(writev)
OF_FILES(pread) OF_FILES(pread64) OF_FILES(preadv) OF_FILES(pwrite) OF_FILES(pwrite64) OF_FILES(pwritev)
OF_FILES(fsync) OF_FILES(fdatasync) OF_FILES(sync) OF_FILES(msync) OF_FILES(sendfile) OF_FILES(sendfile64)
OF_FILES(close) OF_FILES(fclose) OF_FILES(fflush) OF_FILES(unlink) OF_FILES(ftruncate) OF_FILES(ftruncate64)
/* A few bytes mostly go no further than the stream's buffer, and the timer sees that. */
TIMED(fwrite, b * c >= 512, end_call(start, "fwrite", -1, true))
TIMED(fread, b * c >= 512, end_call(start, "fread", -1, true))

#define WAITS_IF(name, matters) TIMED(name, matters, leave_call(WAITING, #name, now() - start))
#define WAITS(name) WAITS_IF(name, true)
WAITS(pthread_join) WAITS(pthread_barrier_wait) WAITS(sem_wait) WAITS(sem_timedwait) WAITS(sem_clockwait)
WAITS(pthread_cond_wait) WAITS(pthread_cond_timedwait) WAITS(pthread_cond_clockwait)
WAITS(waitpid) WAITS(wait4) WAITS(system) WAITS_IF(poll, (int)c) WAITS_IF(epoll_wait, (int)d)

/* A sleep between two failed polls belongs to MPI; see polling.h. */
static int64_t begin_sleep(void);
static const char *end_sleep(int64_t start);

#define SLEEPS(name, only_sleeps) \
  WRAP(intptr_t, name, WORDS) { \
    int64_t polling = (only_sleeps) ? begin_sleep() : 0, start = begin_call(__builtin_frame_address(0)); \
    intptr_t result = NEXT(name)(a, b, c, d, e, f); \
    const char *poll = polling ? end_sleep(polling) : NULL; \
    if (start) leave_call(poll ? IN_MPI : (only_sleeps) ? SLEEPING : WAITING, poll ? poll : #name, now() - start); \
    return result; \
  }
SLEEPS(sleep, true) SLEEPS(usleep, true) SLEEPS(nanosleep, true) SLEEPS(clock_nanosleep, true)
SLEEPS(select, !(int)a) /* time.sleep, before Python 3.11 */

#ifndef BUILT_FOR
static int64_t begin_sleep(void) { return 0; }
static const char *end_sleep(int64_t start) { return NULL; }
#endif
