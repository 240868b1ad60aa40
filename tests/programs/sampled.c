/* Functions with known times: `sampled SECONDS FAULT`. Without a fault, it scales perfectly. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
static int rank, size;
static double unit;
static char data[2][1 << 16];

static inline double elapsed(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}
/* Not on the CPU clock: one rank's fsync makes the kernel work on the other's core. */
#define WORK(units) \
  for (double end = elapsed() + (units) * unit; elapsed() < end;) \
    for (volatile int i = 0; i < 10; i++) memcpy(data[i % 2], data[1 - i % 2], sizeof *data - i)

APART void sweep_cells(void) { WORK(2.0 / size); }
APART void build_table(void) { WORK(1); }
APART void read_mesh(void) { if (!rank) WORK(1); }
APART void refine(void) { WORK(rank == size - 1 ? 1.5 : 0.5); }
APART void *worker(void *unused) { WORK(1); return unused; }
APART void reduce_norm(void) { MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }

APART void write_results(void) {
  int file = open(rank ? "results.1" : "results.0", O_WRONLY | O_CREAT, 0600);
  for (double end = MPI_Wtime() + unit; MPI_Wtime() < end;)
    if (pwrite(file, data, sizeof data, 0) < 0 || fsync(file)) abort();
  close(file);
}

APART void simulate(const char *fault) {
  pthread_t thread;
  if (strstr(fault, "replicated")) build_table();
  if (strstr(fault, "serial")) read_mesh();
  if (strstr(fault, "imbalance")) refine();
  if (strstr(fault, "thread")) pthread_create(&thread, NULL, worker, NULL), pthread_join(thread, NULL);
  if (strstr(fault, "io")) write_results();
  sweep_cells(), reduce_norm();
}

int main(int count, char **words) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
  unit = atof(words[1]);
  simulate(words[2]);
  return MPI_Finalize();
}
