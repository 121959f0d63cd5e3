// Spreads one kernel call over threads that sleep as soon as it ends.
//
// OpenMP's workers spin for milliseconds after a loop, on the cores that the physics wants next. Here the caller
// starts at once and helpers join when they wake, so a slow wake-up costs the call nothing.

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

namespace {

using Index = long long;
using Kernel = int (*)(void* const* arrays, Index begin, Index end);

struct Job {
  Kernel kernel;
  void* const* arrays;
  Index rows, grain;
  std::atomic<Index> next{0};
  std::atomic<int> status{0}, helpers{0};

  void Work() {
    for (Index begin; (begin = next.fetch_add(grain)) < rows;) {
      status |= kernel(arrays, begin, std::min(begin + grain, rows));
    }
  }
};

class Pool {
 public:
  void Run(Job& job, int threads) {
    std::unique_lock<std::mutex> turn(caller_, std::try_to_lock);
    if (!turn) return job.Work();  // another caller has the helpers
    Grow(threads - 1);
    Offer(&job, threads - 1);
    wake_.notify_all();
    job.Work();
    Offer(nullptr, 0);
    while (job.helpers) std::this_thread::yield();  // for one grain at most
  }

 private:
  void Grow(int helpers) {
    try {
      for (; size_ < helpers; ++size_) std::thread(&Pool::Help, this).detach();
    } catch (const std::system_error&) {  // the threads that exist do the work
    }
  }

  void Offer(Job* job, int places) {
    std::lock_guard<std::mutex> lock(mutex_);
    job_ = job;
    places_ = places;
  }

  void Help() {
    for (;;) {
      std::unique_lock<std::mutex> lock(mutex_);
      wake_.wait(lock, [this] { return places_ > 0; });
      Job* job = job_;
      --places_;
      ++job->helpers;
      lock.unlock();
      job->Work();
      --job->helpers;
    }
  }

  std::mutex caller_, mutex_;
  std::condition_variable wake_;
  Job* job_ = nullptr;
  int places_ = 0, size_ = 0;
};

}  // namespace

// Never freed: its threads sleep until the process ends. A forked child needs a new one.
extern "C" EXPORT void* make_pool() { return new Pool; }

extern "C" EXPORT int run_on_pool(void* pool, Kernel kernel, void* const* arrays, Index rows, Index grain,
                                  int threads) {
  Job job{kernel, arrays, rows, grain};
  static_cast<Pool*>(pool)->Run(job, threads);
  return job.status;
}
