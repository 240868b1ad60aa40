/* Communicators and their members. Call with the lock held.

   Open MPI finds a member's rank in MPI_COMM_WORLD by searching all ranks. So while the program is
   timed, a peer is only a communicator and a rank in it. `name_peers` translates them afterwards. */

struct peer { int64_t messages, bytes; int rank, world_rank; /* plus 2, or 0 until it is known */ };

struct communicator {
  MPI_Group group, local_group; /* they differ on an intercommunicator, whose peers are remote */
  int is_inter, size, local_size, sources, destinations, *neighbour;
  int users; /* its handle, requests and the trace */
  struct map peers;
  uint64_t id;
  struct communicator *earlier, *later;
};
static struct map communicators;
static struct communicator all = {.earlier = &all, .later = &all}; /* a ring, in order of creation */

static struct communicator *new_communicator(MPI_Comm handle) {
  struct communicator *comm = calloc(1, sizeof *comm);
  REAL(Comm_test_inter)(handle, &comm->is_inter), REAL(Comm_group)(handle, &comm->local_group);
  comm->is_inter ? REAL(Comm_remote_group)(handle, &comm->group) : REAL(Comm_group)(handle, &comm->group);
  REAL(Group_size)(comm->group, &comm->size), REAL(Group_size)(comm->local_group, &comm->local_size);
  comm->users = 1 + (trace_capacity && !record->lost_events);
  comm->earlier = all.earlier, comm->later = &all;
  return all.earlier = all.earlier->later = comm;
}

static inline struct communicator *communicator(MPI_Comm handle) {
  void **known = lookup(&communicators, (uintptr_t)handle);
  return *known ? *known : (*known = new_communicator(handle));
}

static inline struct peer *peer_in(struct communicator *comm, int rank) {
  struct peer **known = (struct peer **)lookup(&comm->peers, rank);
  if (!*known) *known = calloc(1, sizeof **known), (*known)->rank = rank;
  return *known;
}

/* Its topology's sources, and then its destinations, in the order of a call's buffers. */
static struct communicator *with_neighbours(MPI_Comm comm) {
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

/* A member's rank in MPI_COMM_WORLD, or -1. Testing a `guess` takes no search. */
static int translated(MPI_Group group, int rank, int guess) {
  static MPI_Group world;
  if (!world) REAL(Comm_group)(MPI_COMM_WORLD, &world);
  if (group == world) return rank;
  int found = MPI_UNDEFINED;
  if (guess >= 0 && guess < record->size) {
    MPI_Group one;
    REAL(Group_incl)(world, 1, &guess, &one), REAL(Group_translate_ranks)(group, 1, &rank, one, &found);
    REAL(Group_free)(&one);
  }
  if (found == 0) return guess;
  REAL(Group_translate_ranks)(group, 1, &rank, world, &found);
  return found >= 0 ? found : -1;
}

static int world_rank(struct communicator *comm, struct peer *peer) {
  if (!peer->world_rank) peer->world_rank = translated(comm->group, peer->rank, peer->rank) + 2;
  return peer->world_rank - 2;
}

/* Members mostly lie at even steps in MPI_COMM_WORLD. */
static uint64_t hash_of_members(MPI_Group group, int size) {
  uint64_t hash = 0;
  for (int rank = 0, last = -1, step = 1; rank < size; rank++) {
    int member = translated(group, rank, last + step);
    step = member - last, last = member, hash = mix(hash ^ hash >> 29, member + 1);
  }
  return hash;
}

static void record_messages(struct communicator *comm) {
  for (size_t i = 0; i < comm->peers.size; i++) {
    struct peer *peer = comm->peers.slot[i].value;
    if (!peer || !peer->messages || world_rank(comm, peer) < 0) continue;
    struct total *total = total_of(0, TO_PEER, world_rank(comm, peer));
    if (total) total->calls += peer->messages, total->bytes += peer->bytes;
    peer->messages = peer->bytes = 0;
  }
}

/* Only so many wait for the end, or a program that makes one in each step would run out of memory. */
static void let_go(struct communicator *comm) {
  enum { MOST_KEPT = 1000 };
  static int kept;
  if (!comm || --comm->users) return;
  if (comm->peers.used && kept < MOST_KEPT) return (void)kept++;
  record_messages(comm);
  comm->earlier->later = comm->later, comm->later->earlier = comm->earlier;
  REAL(Group_free)(&comm->group), REAL(Group_free)(&comm->local_group);
  for (size_t i = 0; i < comm->peers.size; i++) free(comm->peers.slot[i].value);
  free(comm->peers.slot), free(comm->neighbour), free(comm);
}

static void forget_communicator(MPI_Comm handle) {
  void **known = lookup(&communicators, (uintptr_t)handle);
  let_go(*known), *known = NULL;
}

static void name_in_event(struct event *event) {
  struct communicator *comm = (struct communicator *)event->comm;
  if (!comm) return;
  event->comm = comm->id;
  event->peer = event->peer >= 0 && event->peer < comm->size ? world_rank(comm, peer_in(comm, event->peer)) : -1;
}

/* Put the record in terms that all ranks share. A communicator's id is a hash of its members, and
   of how many before it had the same. */
static void name_peers(void) {
  static struct map earlier;
  for (struct communicator *comm = all.later; comm != &all; comm = comm->later) {
    record_messages(comm);
    if (!trace_capacity || comm->id) continue;
    uint64_t members = hash_of_members(comm->group, comm->size);
    if (comm->is_inter) members += hash_of_members(comm->local_group, comm->local_size);
    comm->id = mix(members, ++*(uintptr_t *)lookup(&earlier, members));
  }
  revise_events(name_in_event);
}
