#include "hooks.h"

#include <mujoco/mujoco.h>

#include <atomic>
#include <mutex>

namespace gaitscope {
namespace {

thread_local bool muted_here = false;
std::atomic<mjfLogHandler> next_handler = nullptr;
std::atomic<mjfTime> next_timer = nullptr;

// A job's warnings are counted per environment. MuJoCo's own handler would append them to MUJOCO_LOG.TXT.
void Log(const mjLogMessage* message) {
  if (muted_here && message->level != mjLOG_ERROR) return;
  if (mjfLogHandler next = next_handler.load()) next(message);
}

// Creating any MjData in Python installs a timer, which then reads the clock dozens of times in each mj_step.
mjtNum Time() { return muted_here ? 0 : next_timer.load(std::memory_order_relaxed)(); }

}  // namespace

void InstallHooks() {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (!next_handler) next_handler = mju_setLogHandler(Log);
  if (mjfTime timer = mjcb_time; timer && timer != Time) {
    next_timer = timer;
    mjcb_time = Time;
  }
}

void SetMuted(bool muted) { muted_here = muted; }

bool HasCallbacks() {
  return mjcb_passive || mjcb_control || mjcb_contactfilter || mjcb_sensor || mjcb_act_dyn || mjcb_act_gain ||
         mjcb_act_bias;
}

}  // namespace gaitscope
