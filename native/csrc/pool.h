// How a library offers functions to Python, and spreads their work over the process's pool of threads.

#pragma once

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

typedef long long Index;

// The threads that a call may use. Python makes one with `thread_team`, and `Team{}` is the calling thread alone.
struct Team {
  void* dispatch;  // of pool.cc
  int size;
};

typedef int (*RangeFunction)(const void* context, Index begin, Index end);
typedef int (*Dispatch)(RangeFunction function, const void* context, Index count, Index grain, int threads);

// Calls `int body(Index begin, Index end)` on ranges that cover [0, count), and returns 0 if every call did.
//
// Ranges start at multiples of `grain`. Which thread gets which is chance, so give each item its own outputs: then no
// bit depends on the team's size. Calls may nest, and threads that have run out of work join the inner ones.
template <class Body>
static int ParallelFor(const Team& team, Index count, Index grain, const Body& body) {
  const RangeFunction function = [](const void* context, Index begin, Index end)
                                     __attribute__((noinline)) { return int((*(const Body*)context)(begin, end)); };
  const Index grains = (count + grain - 1) / grain;
  if (!team.dispatch || grains < 2) return function(&body, 0, count);
  return ((Dispatch)team.dispatch)(function, &body, count, grain, grains < team.size ? grains : team.size);
}

// This thread's working memory in this library, aligned to cache lines; null if memory ran out. It may hold anything,
// and is valid until the next call.
static inline void* Scratch(Index bytes) {
  thread_local struct Buffer {
    void* start = nullptr;
    Index size = -1;
    ~Buffer() { __builtin_free(start); }
  } buffer;
  if (buffer.size < bytes) {
    __builtin_free(buffer.start);
    buffer.start = __builtin_calloc(bytes + 64, 1);
    buffer.size = buffer.start ? bytes : -1;
  }
  return (void*)(((__UINTPTR_TYPE__)buffer.start + 63) & -64);
}
