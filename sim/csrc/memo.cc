#include "memo.h"

#include <algorithm>

namespace gaitscope {

void StepMemo::Prepare() {
  // Inputs are only ever added, so an equal size means an equal layout.
  if (rows_ && model_bytes_ == pool_.models().KeyBytes()) return;
  nstate_ = mj_stateSize(&pool_.model(), mjSTATE_INTEGRATION);
  const std::size_t model_bytes = pool_.models().KeyBytes();
  const std::ptrdiff_t length = 2 + 2 * nstate_ + model_bytes / sizeof(mjtNum);
  rows_ = Table(Type::Of<mjtNum>(), {length}, pool_.size());
  scratch_ = Table(Type::Of<mjtNum>(), {length}, pool_.threads());
  model_bytes_ = model_bytes;
}

bool StepMemo::StepAhead(const Env& env) {
  const int integrator = env.m->opt.integrator;
  if (integrator != mjINT_EULER && integrator != mjINT_IMPLICIT && integrator != mjINT_IMPLICITFAST) return false;
  if (!pool_.pure() || env.m->nflex) return false;

  Valid(env.id) = 0;
  mj_getState(env.m, env.d, Before(env.id), mjSTATE_INTEGRATION);
  mjWarningStat warnings[mjNWARNING];
  std::copy_n(env.d->warning, mjNWARNING, warnings);
  pool_.Observe(env, false);
  mj_step2(env.m, env.d);
  const bool sound = !BadState(env) && std::ranges::none_of(env.d->warning, &mjWarningStat::number);
  mj_getState(env.m, env.d, After(env.id), mjSTATE_INTEGRATION);
  mj_setState(env.m, env.d, Before(env.id), mjSTATE_INTEGRATION);
  std::copy_n(warnings, mjNWARNING, env.d->warning);
  pool_.models().SaveKey(env.id, Model(env.id));
  Valid(env.id) = sound;
  return sound;
}

bool StepMemo::Replay(const Env& env) {
  if (!rows_ || !Valid(env.id) || !pool_.pure()) return false;
  Valid(env.id) = 0;
  mjtNum* state = scratch_.Row<mjtNum>(env.worker);
  mj_getState(env.m, env.d, state, mjSTATE_INTEGRATION);
  if (std::memcmp(state, Before(env.id), nstate_ * sizeof(mjtNum))) return false;
  if (!pool_.models().KeyEquals(env.id, Model(env.id))) return false;
  mj_setState(env.m, env.d, After(env.id), mjSTATE_INTEGRATION);
  return true;
}

}  // namespace gaitscope
