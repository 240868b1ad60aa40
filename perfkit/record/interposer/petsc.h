/* Turns PETSc's log stages and events into timers. An event's key is its number, and a stage's
   is minus its number. PETSc has had these log handlers since 3.20. */

#define PETSC(name) \
  ({ static void *at; (int (*)())(at || (at = provider(#name)) ? at : NULL); })

static int begin_event(int event) { return start_timer(event, event, PETSC(PetscLogEventGetName)), 0; }
static int end_event(int event) { return stop_timer(event, event), 0; }

/* Every part of PETSc registers its events before it logs one, whatever the program's language. */
EXPORT int PetscLogEventRegister(const char *name, int class, int *event) {
  static bool listening;
  int result = PETSC(PetscLogEventRegister)(name, class, event);
  if (!result && !listening && recording() && PETSC(PetscLogHandlerCreateLegacy)) {
    void *handler = NULL;
    listening = needs_lock = true;
    if (!PETSC(PetscLogHandlerCreateLegacy)(MPI_COMM_SELF, begin_event, end_event, NULL, NULL, &handler))
      PETSC(PetscLogHandlerStart)(handler), PETSC(PetscLogHandlerDestroy)(&handler);
  }
  return result;
}

EXPORT int PetscLogStagePush(int stage) {
  int result = PETSC(PetscLogStagePush)(stage);
  if (!result && stage > 0 && PETSC(PetscLogStageGetName)) /* stage 0 is the whole program */
    start_timer(-stage, stage, PETSC(PetscLogStageGetName));
  return result;
}

EXPORT int PetscLogStagePop(void) {
  stop_timer(INT_MIN, -1);
  return PETSC(PetscLogStagePop)();
}
