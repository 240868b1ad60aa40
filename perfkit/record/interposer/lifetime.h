/* Under `--launcher none`, each process notes its parent and its span. One that is killed ends at
   its last sample. perfkit/sweep/collect/processes.py must agree on every field. */

static struct lifetime { int64_t pid, parent, begin, end, cpu_ns, peak_bytes; } *lifetime;

static void note_alive(void) {
  struct rusage usage;
  if (!lifetime || lifetime->pid != getpid()) return; /* a child of vfork shares this memory */
  lifetime->end = read_clock(CLOCK_MONOTONIC), lifetime->cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  if (!getrusage(RUSAGE_THREAD, &usage)) lifetime->peak_bytes = usage.ru_maxrss * 1024;
}

static void begin_lifetime(void) {
  if (!(lifetime = map_new_file("lifetime", sizeof *lifetime))) return;
  *lifetime = (struct lifetime){getpid(), getppid(), read_clock(CLOCK_MONOTONIC)};
  note_alive();
}

__attribute__((constructor)) static void watch_lifetime(void) {
  if (variable("PERFKIT_PROCESSES") && variable("PERFKIT_RECORD")) begin_lifetime(), pthread_atfork(NULL, NULL, begin_lifetime);
}

__attribute__((destructor)) static void end_lifetime(void) { note_alive(); }

WRAP(void, _exit, (int status)) { note_alive(), NEXT(_exit)(status); }
