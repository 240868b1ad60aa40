/* For standing in front of the C library. */

/* Define `name` whatever the headers have made of it, such as a fortified inline function. */
#define WRAP(type, name, parameters) \
  EXPORT type wrap_##name parameters __asm__(#name); \
  type wrap_##name parameters

/* The definition that a wrapper hides. */
#define NEXT(name) \
  ({ static __typeof__(&wrap_##name) next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

/* As getenv, without being noted. */
static char *variable(const char *name) {
  size_t length = strlen(name);
  for (char **entry = environ; length && entry && *entry; entry++)
    if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}
