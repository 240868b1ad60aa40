/* Burns the CPU seconds of its first argument on one thread, and shares those of its second among
   all threads of all ranks. With -DWITH_MPI it is a hybrid program. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void burn(double seconds) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (volatile int i = 0; i < 20000; i++) {}
}

int main(int count, char **words) {
  int ranks = 1;
#ifdef WITH_MPI
  int provided;
  MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
  burn(atof(words[1]) / ranks);
#pragma omp parallel
  burn(atof(words[2]) / ranks / omp_get_num_threads());
  printf("threads: %d\n", omp_get_max_threads());
#ifdef WITH_MPI
  MPI_Finalize();
#endif
}
