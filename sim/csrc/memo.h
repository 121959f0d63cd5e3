// One remembered mj_step per environment.
//
// A control step ends with mj_forward, and the next begins by computing the same positions, velocities and contacts
// again. Where latency already decides the next torque, that first substep can be finished at once, from the stages
// at hand, for less than half its cost. The result is used only if the state (torque included) and the model turn out
// to be the same byte for byte, so a wrong guess costs time and nothing else.
#pragma once

#include "pool.h"

namespace gaitscope {

class StepMemo {
 public:
  explicit StepMemo(Pool& pool) : pool_(pool) {}

  // Before each Run: makes room for the model's current tables.
  void Prepare();

  // Within a job, after mj_forward: steps with mj_step2 and remembers the outcome, then puts the state back.
  // Returns false where mj_step2 would not equal mj_step, or the step is unsound.
  bool StepAhead(const Env& env);

  // Within a job: if the remembered step began at this state and model, moves the state to its end.
  bool Replay(const Env& env);

 private:
  // A row is the valid flag, the state before, the state after, and the model's key.
  mjtNum* Before(int env) const { return rows_.Row<mjtNum>(env) + 1; }
  mjtNum* After(int env) const { return Before(env) + nstate_; }
  char* Model(int env) const { return reinterpret_cast<char*>(After(env) + nstate_); }
  mjtNum& Valid(int env) const { return *rows_.Row<mjtNum>(env); }

  Pool& pool_;
  std::size_t nstate_ = 0, model_bytes_ = 0;
  Table rows_;
  Table scratch_;  // a state per worker
};

}  // namespace gaitscope
