// The thread sanitizer cannot see how MuJoCo's threads synchronise, so it is told: a Run begins before its jobs and
// ends after them. The jobs stay unordered among themselves. In a normal build all of this is empty.
#pragma once

#include <mujoco/mujoco.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>

extern "C" mjfLogHandler _mjPRIVATE_setTlsLogHandler(mjfLogHandler handler);

namespace gaitscope::race_notes {

inline thread_local char* current;
inline thread_local mjfLogHandler trap;

// Each takes two bytes that identify the pool: one orders the beginning, the other the end.
inline void RunBegins(char* tokens) { __tsan_release(tokens); }
inline void RunEnds(char* tokens) { __tsan_acquire(tokens + 1); }

inline void JobBegins(char* tokens) {
  __tsan_acquire(tokens);
  current = tokens;
  // A job that MuJoCo leaves by longjmp has ended too.
  trap = _mjPRIVATE_setTlsLogHandler([](const mjLogMessage* message) {
    if (message->level != mjLOG_ERROR) return;
    __tsan_release(current + 1);
    _mjPRIVATE_setTlsLogHandler(trap);
    trap(message);
  });
}

inline void JobEnds(char* tokens) {
  _mjPRIVATE_setTlsLogHandler(trap);
  __tsan_release(tokens + 1);
}

}  // namespace gaitscope::race_notes
#else
namespace gaitscope::race_notes {

inline void RunBegins(char*) {}
inline void RunEnds(char*) {}
inline void JobBegins(char*) {}
inline void JobEnds(char*) {}

}  // namespace gaitscope::race_notes
#endif
