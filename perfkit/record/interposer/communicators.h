/* Names communicators and their members in terms that all ranks share. Call with the lock held. */

struct communicator { uint64_t id; int sources, destinations, *neighbour, size, world_rank[]; };
static struct map communicators;

static uint64_t describe_group(MPI_Group group, struct communicator **described) {
  int size;
  MPI_Group world;
  REAL(Group_size)(group, &size);
  REAL(Comm_group)(MPI_COMM_WORLD, &world);
  int *ranks = malloc(size * sizeof(int));
  for (int i = 0; i < size; i++) ranks[i] = i;
  struct communicator *it = *described = realloc(*described, sizeof *it + size * sizeof(int));
  REAL(Group_translate_ranks)(group, it->size = size, ranks, world, it->world_rank);
  REAL(Group_free)(&world), REAL(Group_free)(&group), free(ranks);
  uint64_t hash = 0;
  for (int i = 0; i < size; i++) hash = mix(hash ^ hash >> 29, it->world_rank[i] + 1);
  return hash;
}

/* Its id is a hash of its members and of how many before it had the same members. */
static struct communicator *communicator(MPI_Comm comm) {
  struct communicator **known = (struct communicator **)lookup(&communicators, (uintptr_t)comm);
  if (*known) return *known;
  static struct map earlier;
  MPI_Group group;
  int is_inter;
  REAL(Comm_group)(comm, &group);
  uint64_t members = describe_group(group, known);
  REAL(Comm_test_inter)(comm, &is_inter);
  if (is_inter) REAL(Comm_remote_group)(comm, &group), members += describe_group(group, known);
  uintptr_t *count = (uintptr_t *)lookup(&earlier, members);
  (*known)->id = mix(members, ++*count), (*known)->neighbour = NULL;
  return *known;
}

/* Its topology's sources, and then its destinations, in the order of a call's buffers. */
static const struct communicator *with_neighbours(MPI_Comm comm) {
  struct communicator *it = communicator(comm);
  if (it->neighbour) return it;
  int topology, rank, in, out, weighted;
  REAL(Topo_test)(comm, &topology), REAL(Comm_rank)(comm, &rank);
  if (topology == MPI_CART) REAL(Cartdim_get)(comm, &in), out = in *= 2;
  else if (topology == MPI_GRAPH) REAL(Graph_neighbors_count)(comm, rank, &in), out = in;
  else REAL(Dist_graph_neighbors_count)(comm, &in, &out, &weighted);
  int *found = it->neighbour = calloc(2 * (in + out) + 1, sizeof(int)), *weights = found + in + out;
  if (topology == MPI_CART)
    for (int axis = 0; axis < in / 2; axis++) REAL(Cart_shift)(comm, axis, 1, found + 2 * axis, found + 2 * axis + 1);
  else if (topology == MPI_GRAPH) REAL(Graph_neighbors)(comm, rank, in, found);
  else REAL(Dist_graph_neighbors)(comm, in, found, weights, out, found + in, weights + in);
  if (topology != MPI_DIST_GRAPH) memcpy(found + in, found, in * sizeof(int));
  it->sources = in, it->destinations = out;
  return it;
}

static void forget_communicator(MPI_Comm comm) {
  void **known = lookup(&communicators, (uintptr_t)comm);
  if (*known) free(((struct communicator *)*known)->neighbour);
  free(*known), *known = NULL;
}

/* -1 stands for MPI_PROC_NULL, MPI_ANY_SOURCE, and a process outside MPI_COMM_WORLD. */
static inline int world_rank(const struct communicator *comm, int rank) {
  return rank >= 0 && rank < comm->size && comm->world_rank[rank] >= 0 ? comm->world_rank[rank] : -1;
}
