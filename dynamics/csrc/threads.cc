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
#include <vector>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

namespace {

using Index = long long;
using Kernel = int (*)(void* const* arrays, Index begin, Index end);

// Each thread starts on its own share of the rows, which its cache may still hold, and then helps with the others.
struct Job {
  struct alignas(128) Share {
    std::atomic<Index> next;
    Index end;
  };

  Job(Kernel kernel, void* const* arrays, Index rows, Index grain, int threads)
      : kernel(kernel), arrays(arrays), grain(grain), shares(threads) {
    const Index grains = (rows + grain - 1) / grain;
    for (int i = 0; i < threads; ++i) {
      shares[i].next = grains * i / threads * grain;
      shares[i].end = std::min(grains * (i + 1) / threads * grain, rows);
    }
  }

  void Work(size_t first) {
    for (size_t i = 0; i < shares.size(); ++i) {
      Share& share = shares[(first + i) % shares.size()];
      for (Index begin; (begin = share.next.fetch_add(grain)) < share.end;) {
        if (kernel(arrays, begin, std::min(begin + grain, share.end))) status = 1;
      }
    }
  }

  const Kernel kernel;
  void* const* const arrays;
  const Index grain;
  std::vector<Share> shares;
  std::atomic<int> status{0}, helpers{0};
};

class Pool {
 public:
  void Run(Job& job, int threads) {
    std::unique_lock<std::mutex> turn(caller_, std::try_to_lock);
    if (!turn) return job.Work(0);  // another caller has the helpers
    Grow(threads - 1);
    Offer(&job, threads - 1);
    wake_.notify_all();
    job.Work(0);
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
      const int share = places_--;
      ++job->helpers;
      lock.unlock();
      job->Work(share);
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
  Job job(kernel, arrays, rows, grain, threads);
  static_cast<Pool*>(pool)->Run(job, threads);
  return job.status;
}
