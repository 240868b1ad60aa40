/* For standing in front of the C library. */

/* Define `name` whatever the headers have made of it, such as a fortified inline function. */
#define WRAP(type, name, parameters) \
  static struct hidden hidden_##name __attribute__((used, section("hidden_functions"))) = {#name}; \
  EXPORT type wrap_##name parameters __asm__(#name); \
  type wrap_##name parameters

/* The definition that a wrapper hides. */
#define NEXT(name) (find_hidden(), (__typeof__(&wrap_##name))hidden_##name.function)

/* All are found at once, before there are threads: dlsym takes a lock that dlopen holds. */
struct hidden { const char *name; void *function; };
__attribute__((constructor)) static inline void find_hidden(void) {
  extern struct hidden __start_hidden_functions[], __stop_hidden_functions[];
  static bool found;
  for (struct hidden *one = __start_hidden_functions; !found && one < __stop_hidden_functions; one++) {
    bool has_versions = !strncmp(one->name, "pthread_cond_", 13); /* an old dlsym takes the oldest */
    one->function = has_versions ? dlvsym(RTLD_NEXT, one->name, "GLIBC_2.3.2") : NULL;
    one->function = one->function ? one->function : dlsym(RTLD_NEXT, one->name);
  }
  if (!found) found = true, dlerror();
}

/* Time an expression that works on files; see blocking.h. */
static int64_t begin_call(void *frame);
static void end_call(int64_t start, const char *call, int file, bool writes);
#define ON_FILES(name, expression) ({ \
  int64_t start = begin_call(__builtin_frame_address(0)); \
  __auto_type result = expression; \
  if (start) end_call(start, name, -1, true); \
  result; })

/* As getenv, without being noted. */
static char *variable(const char *name) {
  size_t length = strlen(name);
  for (char **entry = environ; length && entry && *entry; entry++)
    if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}
