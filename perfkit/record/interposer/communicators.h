/* Names communicators and their members in terms that all ranks share. Call with the lock held. */

struct communicator { uint64_t id; int sources, destinations, *neighbour, size, local_size, offset; MPI_Group group; struct map peers; };
static struct map communicators;

/* Open MPI translates a rank by searching the whole other group. So first try a group of one: the
   rank that this would be if the members were consecutive in MPI_COMM_WORLD, as they mostly are. */
static int translated(struct communicator *comm, int rank) {
  static MPI_Group world;
  static int world_size;
  if (!world_size) REAL(Comm_group)(MPI_COMM_WORLD, &world), REAL(Group_size)(world, &world_size);
  if (comm->group == world) return rank;
  int guess = rank + comm->offset, found = MPI_UNDEFINED;
  if (guess >= 0 && guess < world_size) {
    MPI_Group one;
    REAL(Group_incl)(world, 1, &guess, &one), REAL(Group_translate_ranks)(comm->group, 1, &rank, one, &found);
    REAL(Group_free)(&one);
  }
  if (found == 0) return guess;
  REAL(Group_translate_ranks)(comm->group, 1, &rank, world, &found);
  return found >= 0 ? found : -1;
}

/* It keeps the group. Only a trace needs a hash of the members, which is the result. */
static uint64_t describe_group(MPI_Group group, struct communicator **described) {
  bool is_remote = *described;
  struct communicator *it = is_remote ? *described : (*described = calloc(1, sizeof *it));
  if (is_remote) REAL(Group_free)(&it->group);
  int own;
  REAL(Group_size)(it->group = group, &it->size), REAL(Group_rank)(group, &own);
  if (!is_remote) it->local_size = it->size, it->offset = record->rank - own;
  uint64_t hash = 0;
  for (int i = 0; trace_capacity && i < it->size; i++) hash = mix(hash ^ hash >> 29, translated(it, i) + 1);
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
  struct communicator *it = *known;
  if (it) REAL(Group_free)(&it->group), free(it->peers.slot);
  free(*known), *known = NULL;
}

/* -1 stands for MPI_PROC_NULL, MPI_ANY_SOURCE, and a process outside MPI_COMM_WORLD. */
static inline int world_rank(const struct communicator *comm, int rank) {
  if (rank < 0 || rank >= comm->size) return -1;
  struct communicator *it = (struct communicator *)comm;
  intptr_t *known = (intptr_t *)lookup(&it->peers, rank); /* only those in use are ever translated */
  return (*known ? *known : (*known = translated(it, rank) + 2)) - 2;
}
