/* Names communicators and their members in terms that all ranks share. Call with the lock held. */

struct communicator { uint64_t id; int size, world_rank[]; };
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
  (*known)->id = mix(members, ++*count);
  return *known;
}

static void forget_communicator(MPI_Comm comm) {
  void **known = lookup(&communicators, (uintptr_t)comm);
  free(*known), *known = NULL;
}

/* -1 stands for MPI_PROC_NULL, MPI_ANY_SOURCE, and a process outside MPI_COMM_WORLD. */
static inline int world_rank(const struct communicator *comm, int rank) {
  return rank >= 0 && rank < comm->size && comm->world_rank[rank] >= 0 ? comm->world_rank[rank] : -1;
}
