/* Finds the MPI that the program loaded. The interposer links to none, so it is harmless in a
   shell, and only passes calls on where the MPI is not the one that it was built for. */

static void *mpi_library;
static bool built_for_it;
static char mpi_path[PATH_MAX];
static long long mpi_size;

static void *provider(const char *symbol) {
  void *found = dlsym(RTLD_NEXT, symbol);
  struct link_map *object;
  dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &object);
  for (; object && !found; object = object->l_next) { /* Python loads MPI out of global sight */
    void *handle = object->l_name[0] ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    found = handle && !dlsym(handle, "perfkit_attach") ? dlsym(handle, symbol) : NULL;
  }
  return found;
}

static void *mpi_symbol(const char *name) {
  if (!mpi_library) {
    Dl_info info;
    struct stat file;
    void *known_by = provider("PMPI_Comm_rank"); /* tools such as Darshan define PMPI_Init too */
    bool real = known_by; /* a serial stand-in for MPI has no profiling interface */
    if (!dladdr(real ? known_by : provider("MPI_Init"), &info)) return NULL;
    if (real && realpath(info.dli_fname, mpi_path) && !stat(mpi_path, &file)) mpi_size = file.st_size;
    built_for_it = !strcmp(mpi_path, BUILT_FOR) && mpi_size == BUILT_FOR_SIZE;
    mpi_library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  return dlsym(mpi_library, name);
}

/* What a call would have reached without the interposer: another PMPI tool, or else the MPI. */
static void *next_definition(const char *name) {
  void *found = dlsym(RTLD_NEXT, name);
  if (!found) found = mpi_symbol(name);
  return found || name[0] != 'P' ? found : mpi_symbol(name + 1);
}

/* For the sweep, which cannot see into a container: the library's size, and what it defines. */
static void describe_mpi(void) {
  char path[4200], name[64];
  snprintf(path, sizeof path, "%s.%d.exports", variable("PERFKIT_RECORD"), (int)getpid());
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  dprintf(file, "%lld\n", mpi_size);
  for (const char *const *sign = (const char *[]){FAMILY_SIGNS, NULL}; *sign; sign++)
    if (mpi_symbol(*sign)) dprintf(file, "%s\n", *sign);
  for (size_t i = 0; i < 2 * (sizeof functions / sizeof *functions); i++) {
    snprintf(name, sizeof name, "P%s%s", functions[i / 2].name, i % 2 ? "_c" : "");
    if (mpi_symbol(name)) dprintf(file, "%s\n", name);
  }
  dprintf(file, "end\n"), close(file);
}

/* The real PMPI function, for the interposer's own questions. */
#define REAL(name) \
  ({ static __typeof__(&PMPI_##name) real; real ? real : (real = mpi_symbol("PMPI_" #name)); })

#ifdef OMPI_PREDEFINED_GLOBAL /* Open MPI's handles are addresses, which the program may have moved */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, name) \
  ({ static void *at; (type)(at || (at = dlsym(RTLD_DEFAULT, #name)) ? at : (at = mpi_symbol(#name))); })
#endif
