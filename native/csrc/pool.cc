// The thread pool: helpers that sleep as soon as a call ends.
//
// OpenMP's workers spin for milliseconds after a loop, on the cores that MuJoCo wants next. Here the caller starts at
// once and helpers join when they wake, so a slow wake-up costs the call nothing. They are POSIX threads, because
// std::thread would need a libstdc++ as new as the compiler's.

#include "pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>

namespace {

constexpr int kMostThreads = 256;

// Each thread starts on its own share of the items, which its cache may still hold, and then helps with the others.
struct Job {
  Job(RangeFunction function, const void* context, Index count, Index grain, int threads)
      : function(function), context(context), grain(grain), threads(threads) {
    const Index grains = (count + grain - 1) / grain;
    for (int i = 0; i < threads; ++i) {
      shares[i].next = grains * i / threads * grain;
      shares[i].end = std::min(grains * (i + 1) / threads * grain, count);
    }
  }

  void Work(int first) {
    for (int i = 0; i < threads; ++i) {
      Share& share = shares[(first + i) % threads];
      for (Index begin; (begin = share.next.fetch_add(grain)) < share.end;) {
        if (function(context, begin, std::min(begin + grain, share.end))) status = 1;
      }
    }
  }

  const RangeFunction function;
  const void* const context;
  const Index grain;
  const int threads;
  std::atomic<int> status{0}, helpers{0};
  struct alignas(128) Share {
    std::atomic<Index> next;
    Index end;
  } shares[kMostThreads];
};

struct Pool {
  pthread_mutex_t caller = PTHREAD_MUTEX_INITIALIZER, mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
  Job* job = nullptr;
  int places = 0, size = 0;  // helpers that the job still wants, and those that exist
} pool;

// Threads do not survive a fork.
const int at_fork = pthread_atfork(nullptr, nullptr, [] { pool = Pool{}; });

void Offer(Job* job, int places) {
  pthread_mutex_lock(&pool.mutex);
  pool.job = job, pool.places = places;
  pthread_mutex_unlock(&pool.mutex);
}

void* Help(void*) {
  for (;;) {
    pthread_mutex_lock(&pool.mutex);
    while (pool.places == 0) pthread_cond_wait(&pool.wake, &pool.mutex);
    Job* job = pool.job;
    const int share = pool.places--;
    ++job->helpers;
    pthread_mutex_unlock(&pool.mutex);
    job->Work(share);
    --job->helpers;
  }
}

}  // namespace

// A `Dispatch`. Libraries call it, and Python only takes its address.
extern "C" int dispatch(RangeFunction function, const void* context, Index count, Index grain, int threads) {
  if (pthread_mutex_trylock(&pool.caller)) return function(context, 0, count);  // another caller has the helpers
  Job job(function, context, count, grain, std::min(threads, kMostThreads));
  // If the system refuses a thread, those that exist do the work.
  for (pthread_t helper; pool.size < job.threads - 1 && !pthread_create(&helper, nullptr, Help, nullptr); ++pool.size) {
    pthread_detach(helper);
  }
  Offer(&job, job.threads - 1);
  pthread_cond_broadcast(&pool.wake);
  job.Work(0);
  Offer(nullptr, 0);
  while (job.helpers) sched_yield();  // for one grain at most
  pthread_mutex_unlock(&pool.caller);
  return job.status;
}
