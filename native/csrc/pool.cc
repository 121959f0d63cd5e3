// The thread pool: helpers that take items from any open job, and sleep soon after the last.
//
// OpenMP's workers spin for milliseconds after a loop, on the cores that MuJoCo wants next. Here the caller starts at
// once and helpers join when they wake, so a slow wake-up costs the call nothing. They are POSIX threads, because
// std::thread would need a libstdc++ as new as the compiler's.

#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace {

constexpr int kMostThreads = 256;
constexpr Index kPatience = 50000;  // ns for which a helper looks for another job before it sleeps
// A caller waits longer for its helpers. Then it sleeps too, so that one which has lost its core can have this one.
constexpr Index kCallersPatience = 400000;

Index Now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// Where the threads' CPU time goes. An item of a job without a context is Python's, and counts as neither.
enum Use { kKernels, kWaiting, kOther };
std::atomic<Index> nanoseconds[3];

// While one lives, this thread's CPU time counts as `use`.
class Spending {
 public:
  explicit Spending(Use use) : before_(Switch(use)) {}
  ~Spending() { Switch(before_); }

 private:
  static Use Switch(Use use) {
    thread_local Use current = kOther;
    thread_local Index since = 0;
    const Index now = Now(CLOCK_THREAD_CPUTIME_ID);
    nanoseconds[current] += now - std::exchange(since, now);
    return std::exchange(current, use);
  }
  const Use before_;
};

// Each thread starts on its own share of the items, which its cache may still hold, and then helps with the others.
struct Job {
  Job(RangeFunction function, const void* context, Index count, Index grain, int threads, int level)
      : function(function), context(context), grain(grain), threads(threads), level(level), places(threads - 1) {
    const Index grains = (count + grain - 1) / grain;
    for (int i = 0; i < threads; ++i) {
      shares[i].next = grains * i / threads * grain;
      shares[i].end = std::min(grains * (i + 1) / threads * grain, count);
    }
  }

  void Work(int first, int& depth) {
    const Spending spending(context ? kKernels : kOther);
    ++depth;
    for (int i = 0; i < threads; ++i) {
      Share& share = shares[(first + i) % threads];
      for (Index begin; (begin = share.next.fetch_add(grain)) < share.end;) {
        if (function(context, begin, std::min(begin + grain, share.end))) status = 1;
      }
    }
    --depth;
  }

  const RangeFunction function;
  const void* const context;
  const Index grain;
  const int threads, level;  // the level is 0 unless an item of another job made this one
  int places;                // for further helpers
  Job* next = nullptr;
  std::atomic<int> status{0}, helpers{0};
  struct alignas(128) Share {
    std::atomic<Index> next;
    Index end;
  } shares[kMostThreads];
};

struct Pool {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake = PTHREAD_COND_INITIALIZER, wake_callers = PTHREAD_COND_INITIALIZER;
  Job* open = nullptr;  // the jobs that may have items left, newest first
  int size = 0;
} pool;

std::atomic<Index> offers{0};
thread_local int depth = 0;  // of the jobs that this thread is working in

// Threads do not survive a fork.
const int at_fork = pthread_atfork(nullptr, nullptr, [] { pool = Pool{}; });

// Works on an open job that is nested at least `level` deep, if there is one. The mutex is held before and after.
bool HelpOnce(int level) {
  Job* job = pool.open;
  while (job && (!job->places || job->level < level)) job = job->next;
  if (!job) return false;
  const int share = job->places--;
  ++job->helpers;
  pthread_mutex_unlock(&pool.mutex);
  job->Work(share, depth);
  pthread_mutex_lock(&pool.mutex);
  job->places = 0;
  if (!--job->helpers) pthread_cond_broadcast(&pool.wake_callers);
  return true;
}

void* Help(void*) {
  pthread_mutex_lock(&pool.mutex);
  for (;;) {
    if (HelpOnce(0)) continue;
    const Index seen = offers, until = Now() + kPatience;
    pthread_mutex_unlock(&pool.mutex);
    for (const Spending spending(kWaiting); offers == seen && Now() < until;) sched_yield();
    pthread_mutex_lock(&pool.mutex);
    if (offers == seen) pthread_cond_wait(&pool.wake, &pool.mutex);
  }
}

}  // namespace

// A `Dispatch`. Libraries call it by its address.
extern "C" int dispatch(RangeFunction function, const void* context, Index count, Index grain, int threads) {
  Job job(function, context, count, grain, std::min(threads, kMostThreads), depth);
  pthread_mutex_lock(&pool.mutex);
  // If the system refuses a thread, those that exist do the work.
  for (pthread_t helper; pool.size < job.threads - 1 && !pthread_create(&helper, nullptr, Help, nullptr); ++pool.size) {
    pthread_detach(helper);
  }
  job.next = pool.open, pool.open = &job, ++offers;
  pthread_mutex_unlock(&pool.mutex);
  pthread_cond_broadcast(&pool.wake);
  if (depth) pthread_cond_broadcast(&pool.wake_callers);
  job.Work(0, depth);

  pthread_mutex_lock(&pool.mutex);
  Job** link = &pool.open;
  while (*link != &job) link = &(*link)->next;
  *link = job.next;
  // The helpers' last items may offer jobs of their own. Only a thread that is in no item can take those, since an
  // item may be using its `Scratch`.
  while (job.helpers) {
    if (depth == 0 && HelpOnce(1)) continue;
    const Index seen = offers, until = Now() + kCallersPatience;
    pthread_mutex_unlock(&pool.mutex);
    for (const Spending spending(kWaiting); job.helpers && offers == seen && Now() < until;) sched_yield();
    pthread_mutex_lock(&pool.mutex);
    if (job.helpers && offers == seen) pthread_cond_wait(&pool.wake_callers, &pool.mutex);
  }
  pthread_mutex_unlock(&pool.mutex);
  return job.status;
}

EXPORT Index kernel_nanoseconds() { return nanoseconds[kKernels]; }
EXPORT Index waiting_nanoseconds() { return nanoseconds[kWaiting]; }
