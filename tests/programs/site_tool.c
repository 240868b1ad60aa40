/* A PMPI tool of both kinds: it wraps MPI_Barrier as mpiP does, and takes both names of MPI_Init
   as Darshan does. At the end it adds up its ranks' counts, and reports. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int inits, barriers;

int MPI_Init(int *argc, char ***argv) {
  inits++;
  return ((int (*)(int *, char ***))dlsym(RTLD_NEXT, "PMPI_Init"))(argc, argv);
}
int PMPI_Init(int *argc, char ***argv) __attribute__((alias("MPI_Init")));

int MPI_Barrier(MPI_Comm comm) { return barriers++, PMPI_Barrier(comm); }

int MPI_Finalize(void) {
  PMPI_Allreduce(MPI_IN_PLACE, &barriers, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("tool: %d init, %d barriers\n", inits, barriers);
  return PMPI_Finalize();
}
