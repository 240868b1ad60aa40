/* An MPI program with one planted fault: planted FAULT [SECONDS] */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(name) !strcmp(fault, name)
#define WORLD MPI_COMM_WORLD

static void work(double seconds) { usleep(seconds * 1e6); }

int main(int argc, char **argv) {
  const char *fault = argv[1];
  double seconds = argc > 2 ? atof(argv[2]) : 0;
  int rank, size, word = 0;
  if (IS("before")) work(seconds);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  int last = rank == size - 1;

  if (IS("none")) work(seconds / size);
  if (IS("imbalance")) work(last ? 2 * seconds : seconds);
  if (IS("replicated")) work(seconds);
  if (IS("late-sender") && size > 1) {
    work(last ? 2 * seconds : seconds);
    if (last) MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    if (!rank) MPI_Recv(&word, 1, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
  }
  if (IS("in-turn")) { /* each rank works while the others poll for it */
    for (int turn = 0; turn < size; turn++) {
      if (turn == rank) work(seconds);
      for (int to = 0; turn == rank && to < size; to++)
        if (to != rank) MPI_Send(&word, 1, MPI_INT, to, turn, WORLD);
      if (turn == rank) continue;
      MPI_Request request;
      MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, turn, WORLD, &request);
      for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
  }
  if (IS("tiny-messages")) {
    work(0.1);
    double start = MPI_Wtime();
    for (int i = 0; i < 40000; i++) MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    if (!rank) printf("messages took %f s\n", MPI_Wtime() - start);
  }
  if (IS("window")) { /* the set-up is uneven, and pauses inside the window count */
    MPI_Pcontrol(0), work(seconds * (1 + rank)), MPI_Pcontrol(1);
    MPI_Barrier(WORLD), work(seconds / 2), MPI_Pcontrol(0), MPI_Pcontrol(1), work(seconds / 2);
    MPI_Pcontrol(0), work(seconds);
  }
  if (IS("buffered") && size == 2) { /* the message leaves the buffer only once it is received */
    static char buffer[9 << 20], data[8 << 20];
    void *address;
    if (rank) work(seconds), MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (!rank) MPI_Buffer_attach(buffer, sizeof buffer), MPI_Bsend(data, sizeof data, MPI_CHAR, 1, 0, WORLD);
    if (!rank) MPI_Buffer_detach(&address, &word);
  }
  if (IS("deadlock")) MPI_Recv(&word, 1, MPI_INT, (rank + 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
  if (IS("forgotten") && !last) MPI_Barrier(WORLD); /* the last rank goes on to MPI_Finalize */
  if (IS("segfault") && last) raise(SIGSEGV);
  if (IS("abort") && last) MPI_Abort(WORLD, 7);
  if (IS("crash-on-two") && size == 2 && last) puts("the mesh is torn"), exit(3);
  MPI_Barrier(WORLD);
  MPI_Finalize();
  if (IS("after") && !rank) work(seconds);
}
