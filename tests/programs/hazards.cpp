// Things that hang, crash or change under a careless sampler: `hazards NAME`. Each prints "fine".
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <poll.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

extern "C" void __register_frame(void *);
#define REQUIRE(condition) if (!(condition)) printf("failed: %s\n", #condition), exit(1)
static double seconds = 0.4;

static double now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}
template <class Body> __attribute__((noinline)) void repeat(Body body) {
  for (double end = now() + seconds; now() < end;) body();
}
template <class Body> void in_threads(Body body) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; i++) threads.emplace_back([=] { repeat(body); });
  repeat(body);
  for (auto &thread : threads) thread.join();
}
static void spin(double span) { for (double end = now(CLOCK_THREAD_CPUTIME_ID) + span; now(CLOCK_THREAD_CPUTIME_ID) < end;); }

namespace jit { // code with no unwind information, which also spoils the frame pointer
__attribute__((noinline)) void call(void (*code)()) { code(); asm volatile(""); }
void (*make())() {
  static const unsigned char loop[] = {0x55, 0x48, 0x83, 0xEC, 0x40, 0x31, 0xED, 0xB9, 0, 0, 4, 0, 0xFF, 0xC9,
                                       0x75, 0xFC, 0x48, 0x83, 0xC4, 0x40, 0x5D, 0xC3};
  void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return (void (*)())memcpy(page, loop, sizeof loop);
}
} // namespace jit

static void exceptions() {
  static unsigned frames[16] = {16, 0, 0x00527A01, 0x01107801, 0x1B, 16, 24, 4096, 1}; // one entry, as a JIT registers
  __register_frame(frames);
  auto code = jit::make();
  in_threads([=] {
    try { throw std::runtime_error("x"); } catch (const std::exception &) { jit::call(code); }
  });
}

static void loading() {
  in_threads([] {
    void *library = dlopen("libz.so.1", RTLD_NOW);
    static const unsigned char text[1 << 16] = {1};
    REQUIRE(library);
    ((long (*)(long, const void *, unsigned))dlsym(library, "crc32"))(0, text, sizeof text);
    dlclose(library), free(malloc(rand() % 300000));
  });
}

static void forking() {
  in_threads([] {
    int status, child = fork();
    if (!child) spin(0.006), execlp("true", "true", nullptr), _exit(1);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  });
}

static void sleeping() { // no call is cut short, and errno is left alone
  repeat([] {
    errno = EDOM, spin(0.003);
    REQUIRE(errno == EDOM);
    double start = now();
    REQUIRE(usleep(2000) == 0 && poll(0, 0, 1) == 0 && now() - start >= 0.003);
  });
}

static sigjmp_buf back;
static volatile int received[NSIG];
static void timers() { // the program's own, whose handler jumps out of a sleep
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  signal(SIGPROF, [](int number) { received[number] += 1; });
  signal(SIGALRM, [](int) { siglongjmp(back, 1); });
  itimerval often = {{0, 1000}, {0, 1000}};
  setitimer(ITIMER_PROF, &often, nullptr);
  if (!sigsetjmp(back, 1)) ualarm(10000, 0), sleep(100);
  spin(seconds);
  REQUIRE(received[SIGPROF] > 10);
}

static void signals() { // it waits for any signal, and then takes them all for itself
  sigset_t all, before;
  timespec briefly = {0, 1000};
  sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, &before), spin(0.05);
  REQUIRE(sigtimedwait(&all, nullptr, &briefly) == -1);
  for (int number = SIGRTMIN; number <= SIGRTMAX; number++) signal(number, [](int) { received[0] += 1; });
  pthread_sigmask(SIG_SETMASK, &before, nullptr), spin(0.1);
  REQUIRE(received[0] == 0);
}

static void coroutine() { // on a stack that has no room for a signal's frame
  static ucontext_t outer, inner;
  char *memory = (char *)mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory, 4096, PROT_NONE), spin(0);
  getcontext(&inner), inner.uc_stack = {memory + 4096, 0, 1024}, inner.uc_link = &outer;
  makecontext(&inner, [] { spin(seconds); }, 0), swapcontext(&outer, &inner);
}

static int descend(unsigned path, int depth) { // ever new stacks, and deep ones
  if (!depth) return fsync(-1), spin(0.0001), 0;
  return path % 2 ? descend(rand(), depth - 1) + rand() : rand() * descend(rand(), depth - 1);
}
static void wandering() { repeat([] { descend(rand(), 300); }); }

int main(int count, char **words) {
  if (count > 2) seconds = atof(words[2]);
#define RUN(name) if (!strcmp(words[1], #name)) name();
  RUN(exceptions) RUN(loading) RUN(forking) RUN(sleeping) RUN(timers) RUN(signals) RUN(coroutine) RUN(wandering)
  puts("fine");
}
