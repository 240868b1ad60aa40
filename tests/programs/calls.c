/* A known number of each kind of MPI call, on two ranks. */
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

int main(int argc, char **argv) {
  static double out[1000], in[2000];
  int rank, counts[] = {3, 3}, places[] = {0, 3}, index;
  MPI_Request requests[2];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  int other = 1 - rank;

  for (int i = 0; i < 5; i++) {
    if (rank) MPI_Recv(in, 1000, MPI_DOUBLE, MPI_ANY_SOURCE, i, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(out, 100, MPI_DOUBLE, other, i, WORLD);
  }
  for (int i = 0; i < 3; i++) {
    MPI_Irecv(in, 10, MPI_DOUBLE, other, 0, WORLD, &requests[0]);
    MPI_Isend(out, 10, MPI_DOUBLE, other, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Recv_init(in, 4, MPI_INT, other, 1, WORLD, &requests[0]);
  MPI_Send_init(out, 4, MPI_INT, other, 1, WORLD, &requests[1]);
  for (int i = 0; i < 7; i++) {
    MPI_Startall(2, requests);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
  MPI_Send(out, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD);

  MPI_Comm reversed;
  MPI_Comm_split(WORLD, 0, other, &reversed); /* the other rank has our number here */
  MPI_Sendrecv(out, 2, MPI_DOUBLE, rank, 0, in, 2, MPI_DOUBLE, rank, 0, reversed, MPI_STATUS_IGNORE);
  MPI_Bcast(out, 50, MPI_DOUBLE, 0, reversed);
  MPI_Comm_free(&reversed);

  MPI_Allreduce(out, in, 1000, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 6, MPI_DOUBLE, WORLD);
  MPI_Alltoallv(out, counts, places, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD);
  MPI_Iallreduce(out, in, 2, MPI_DOUBLE, MPI_MAX, WORLD, &requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

  MPI_File file;
  MPI_File_open(WORLD, "field.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, rank * 8000, out, 1000, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  MPI_Finalize();
}
