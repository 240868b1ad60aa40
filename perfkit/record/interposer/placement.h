/* Tells the rank's supervisor which processors the program has once MPI has started. A wrapper
   script, the program or MPI_Init itself may have moved it. */

struct cpus { unsigned long bits[8192 / (8 * sizeof(long))]; };

static struct cpus own_cpus(void) {
  struct cpus cpus = {0};
  sched_getaffinity(0, sizeof cpus, (cpu_set_t *)&cpus);
  return cpus;
}

static void note_cpus(const struct cpus *before_init) {
  struct cpus cpus = own_cpus();
  /* Where OpenMP binds its threads, the main one has only the first of the rank's cores. */
  bool threads_bound = variable("OMP_PROC_BIND") || variable("OMP_PLACES") || variable("KMP_AFFINITY") ||
                       variable("GOMP_CPU_AFFINITY");
  const char *threads = variable("OMP_NUM_THREADS");
  if (threads_bound && threads && atoi(threads) > 1 && !memcmp(&cpus, before_init, sizeof cpus)) return;
  char path[4200];
  snprintf(path, sizeof path, "%s.cpus", variable("PERFKIT_RECORD"));
  int file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0) syscall(SYS_write, file, &cpus, sizeof cpus), close(file);
}
