#include "step.h"

namespace gaitscope {

int Step(Pool& pool, int nstep) {
  return pool.Run(true, [&](const Env& env) {
    pool.diverged(env.id) = true;  // stands if MuJoCo raises an error
    ClearWarnings(env.d);
    const bool restarts = !env.bad_model && !(env.m->opt.disableflags & mjDSBL_AUTORESET);
    for (int k = 0; k < nstep; k++) {
      if (!restarts && BadState(env)) return;
      const bool last = k == nstep - 1;
      pool.Observe(env, last);
      if (last && pool.has_lazy() && !BadState(env)) {
        // These need the velocities from before the step.
        mj_forward(env.m, env.d);
        pool.ComputeLazy(env);
      }
      mj_step(env.m, env.d);
    }
    pool.CopyOutputs(env);
    pool.diverged(env.id) = Warned(env.d) || BadState(env);
  });
}

bool ForwardEnv(const Pool& pool, const Env& env) {
  if (BadState(env)) return false;
  pool.Observe(env, true);
  mj_forward(env.m, env.d);
  if (BadAcceleration(env)) return false;
  pool.ComputeLazy(env);
  pool.CopyOutputs(env);
  return !Warned(env.d);
}

int Forward(Pool& pool) {
  return pool.Run(true, [&](const Env& env) {
    pool.diverged(env.id) = true;
    ClearWarnings(env.d);
    pool.diverged(env.id) = !ForwardEnv(pool, env);
  });
}

void FillOutput(Pool& pool, const Table& table) {
  pool.Select(std::nullopt);
  pool.Run(false, [&](const Env& env) {
    if (BadState(env)) return;
    mj_forward(env.m, env.d);
    pool.ComputeLazy(env);
    pool.CopyOutputs(env, &table);
  });
}

}  // namespace gaitscope
