/* One rank of a run of any size: many_ranks SIDE, for a square of SIDE x SIDE ranks.
   With -DLIBRARY it is a stand-in for MPI, which searches groups as Open MPI does and counts the steps. */
#include <stdio.h>
#include <stdlib.h>
#include "abi.h"

enum { ROW = 1, COLUMN, SHUFFLED, ONE, OWN_RANK = 3 };
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Comm_free(MPI_Comm *);
int MPI_Comm_split(MPI_Comm, int, int, MPI_Comm *), MPI_Send(void *, int, MPI_Datatype, int, int, MPI_Comm);

#ifdef LIBRARY
int MPIR_Dup_fn, side, chosen;
long steps;
/* A communicator is its own group. */
static int size(int group) { return group == ONE ? 1 : group == ROW || group == COLUMN ? side : side * side; }
static int member(int group, int rank) {
  steps++;
  if (group == COLUMN) return rank * side + OWN_RANK;
  return group == ONE ? chosen : group == SHUFFLED ? rank ^ 1 : rank;
}
int PMPI_Group_translate_ranks(int from, int one, const int *rank, int to, int *found) {
  int wanted = member(from, *rank);
  for (*found = 0; *found < size(to); ++*found) if (member(to, *found) == wanted) return 0;
  return *found = MPI_UNDEFINED, 0;
}
int PMPI_Group_incl(int world, int one, const int *rank, int *group) { return chosen = *rank, *group = ONE, 0; }
int PMPI_Comm_group(int comm, int *group) { return *group = comm, 0; }
int PMPI_Comm_rank(int world, int *rank) { return *rank = OWN_RANK, 0; }
int PMPI_Comm_size(int comm, int *ranks) { return *ranks = size(comm), 0; }
int PMPI_Group_size(int group, int *ranks) { return *ranks = size(group), 0; }
int PMPI_Comm_test_inter(int comm, int *flag) { return *flag = 0; }
int PMPI_Query_thread(int *level) { return *level = 0; }
int PMPI_Type_size_x(int type, MPI_Count *bytes) { return *bytes = 1, 0; }
int PMPI_Group_free(int *group) { return 0; }
int PMPI_Barrier(int comm) { return 0; }
#define BOTH(name, parameters, result) \
  int MPI_##name parameters { return result; } int PMPI_##name parameters { return result; }
BOTH(Init, (int *count, char ***words), 0) BOTH(Finalize, (void), 0) BOTH(Comm_free, (int *comm), 0)
BOTH(Comm_split, (int world, int kind, int key, int *comm), (*comm = kind, 0))
BOTH(Send, (void *data, int count, int type, int to, int tag, int comm), 0)
#else
extern int side;
extern long steps;
int main(int count, char **words) {
  side = atoi(words[1]), MPI_Init(0, 0);
  for (int kind = ROW, comm; kind <= SHUFFLED; kind++) {
    MPI_Comm_split(MPI_COMM_WORLD, kind, 0, &comm);
    for (int to = 0; to < side; to++) MPI_Send(0, 1, MPI_BYTE, to, kind, comm);
    MPI_Comm_free(&comm);
  }
  long timed = steps;
  if (count < 3) MPI_Finalize();
  printf("%ld %ld\n", timed, steps - timed);
}
#endif
