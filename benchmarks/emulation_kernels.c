/* Programs whose time depends only on the data per rank: `emulation_kernels NAME SIDE STEPS`.
   In each step a rank works on SIDE x SIDE numbers, passes a row round a ring, and joins a sum.
   With a NAME that ends in `_pairs`, it does so with one partner only. */
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static double *u, *v;
static int *order;

static void jacobi(int side) {
  for (int i = side; i < side * (side - 1); i++) v[i] = (u[i - 1] + u[i + 1] + u[i - side] + u[i + side]) / 4;
  double *old = u;
  u = v, v = old;
}

static void gather(int side) {
  for (int i = 0; i < side * side; i++) v[i] = u[order[i]];
}

static void forces(int side) {
  for (int i = 0; i < side * side; i++) v[i] = exp(-u[i]) / sqrt(u[i]);
}

/* Every rank repeats some work, which a correction must leave in. */
static void replicated(int side) {
  jacobi(side);
  for (int i = 0; i < 20000; i++) v[i % 64] = log(2 + u[i % 64]);
}

static void transpose(int side) {
  for (int i = 0; i < side; i++)
    for (int j = 0; j < side; j++) v[i * side + j] = u[j * side + i];
}

static void histogram(int side) {
  for (int i = 0; i < side * side; i++) v[order[i] / 4] += u[i];
}

static void smoother(int side) {
  for (int sweep = 0; sweep < 4; sweep++) jacobi(side);
}

static int ascending(const void *a, const void *b) { return *(double *)a < *(double *)b ? -1 : *(double *)a > *(double *)b; }

static void sorting(int side) {
  for (int i = 0; i < side * side; i++) v[i] = order[i];
  for (int i = 0; i + 1000 <= side * side; i += 500) qsort(v + i, 500, sizeof *v, ascending);
}

/* Each read waits for the one before. */
static void chase(int side) {
  for (int i = 0, at = 0; i < side * side; i++) v[i] = at = order[at / 2 + i / 2];
}

/* The product with a matrix of 64 x 64. */
static void matrix(int side) {
  for (int i = 0; i + 64 <= side * side; i += 64)
    for (int k = 0; k < 64; k++)
      for (int j = 0; j < 64; j++) v[i + j] += u[i + k] * u[64 * k + j];
}

int main(int argc, char **argv) {
#define KERNEL(name) !strncmp(argv[1], #name, strlen(#name)) ? name:
  void (*kernel)(int) = KERNEL(jacobi) KERNEL(gather) KERNEL(forces) KERNEL(replicated)
                        KERNEL(transpose) KERNEL(histogram) KERNEL(smoother)
                        KERNEL(sorting) KERNEL(chase) KERNEL(matrix) NULL;
  int rank, size, side = atoi(argv[2]), steps = atoi(argv[3]), count = side * side;
  MPI_Init(&argc, &argv);
  MPI_Comm ring;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, strstr(argv[1], "_pairs") ? rank / 2 : 0, rank, &ring);
  MPI_Comm_rank(ring, &rank), MPI_Comm_size(ring, &size);
  u = malloc(count * sizeof *u), v = malloc(count * sizeof *v), order = malloc(count * sizeof *order);
  double *edge = calloc(side, sizeof *edge), sum = 0;
  for (int i = 0; i < count; i++) u[i] = v[i] = 1 + i % 7, order[i] = rand() % count;
  MPI_Barrier(MPI_COMM_WORLD), MPI_Pcontrol(1);
  for (int step = 0; step < steps; step++) {
    kernel(side);
    MPI_Sendrecv(v, side, MPI_DOUBLE, (rank + 1) % size, 0, edge, side, MPI_DOUBLE,
                 (rank + size - 1) % size, 0, ring, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, ring);
  }
  MPI_Pcontrol(0), MPI_Finalize();
}
