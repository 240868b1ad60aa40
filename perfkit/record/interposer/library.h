/* Finds the MPI that the program loaded. The interposer links to none, so it is harmless in a
   shell, and only passes calls on where the MPI is not the one that it was built for. */

static void *mpi_library;
static bool built_for_it;
static char mpi_path[PATH_MAX];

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
    void *init = provider("PMPI_Init");
    bool real = init; /* a serial stand-in for MPI has no profiling interface */
    if (!dladdr(real ? init : provider("MPI_Init"), &info)) return NULL;
    built_for_it = real && realpath(info.dli_fname, mpi_path) && !strcmp(mpi_path, BUILT_FOR);
    mpi_library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  void *found = dlsym(mpi_library, name);
  return found ? found : dlsym(mpi_library, name + 1);
}

/* The real PMPI function, for the interposer's own questions. */
#define REAL(name) \
  ({ static __typeof__(&PMPI_##name) real; real ? real : (real = mpi_symbol("PMPI_" #name)); })

#ifdef OMPI_PREDEFINED_GLOBAL /* Open MPI's handles are addresses, which the program may have moved */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, name) \
  ({ static void *at; (type)(at || (at = dlsym(RTLD_DEFAULT, #name)) ? at : (at = mpi_symbol(#name))); })
#endif
