#include "planning.h"

#include <algorithm>
#include <vector>

namespace gaitscope {
namespace {

constexpr int kStateParts = mjSTATE_QPOS | mjSTATE_QVEL | mjSTATE_ACT;

// Adds gains (state - nominal) to ctrl, with rotations subtracted on their manifold.
void AddFeedback(const mjModel* m, mjData* d, const double* gains, const double* nominal) {
  const int nv = m->nv, nx = 2 * nv + m->na;
  // Not on MuJoCo's stack: under the address sanitizer, its marks need an instrumented MuJoCo.
  thread_local std::vector<mjtNum> scratch;
  scratch.resize(nx);
  mjtNum* error = scratch.data();
  mj_differentiatePos(m, error, 1, nominal, d->qpos);
  mju_sub(error + nv, d->qvel, nominal + m->nq, nv);
  mju_sub(error + 2 * nv, d->act, nominal + m->nq + nv, m->na);
  for (std::size_t i = 0; i < static_cast<std::size_t>(m->nu); i++) d->ctrl[i] += mju_dot(gains + i * nx, error, nx);
}

void ClampControls(const mjModel* m, mjData* d) {
  if (m->opt.disableflags & mjDSBL_CLAMPCTRL) return;
  for (int i = 0; i < m->nu; i++) {
    const mjtNum* range = m->actuator_ctrlrange + 2 * i;
    if (m->actuator_ctrllimited[i]) d->ctrl[i] = mju_clip(d->ctrl[i], range[0], range[1]);
  }
}

}  // namespace

int Rollout(Pool& pool, const RolloutRequest& request) {
  const mjModel& model = pool.model();
  const std::size_t steps = request.steps, nu = model.nu, ns = model.nsensordata;
  const std::size_t nstate = model.nq + model.nv + model.na, nx = 2 * model.nv + model.na;
  return pool.Run(false, [&](const Env& env) {
    pool.diverged(env.id) = true;  // stands if MuJoCo raises an error
    ClearWarnings(env.d);
    for (std::size_t t = 0; t <= steps; t++) {
      if (BadState(env)) return;
      const std::size_t knot = env.row * (steps + 1) + t, step = env.row * steps + t;
      mj_getState(env.m, env.d, request.states + knot * nstate, kStateParts);
      if (t < steps) {
        std::copy_n(request.ctrl + step * nu, nu, env.d->ctrl);
        if (request.gains) AddFeedback(env.m, env.d, request.gains + t * nu * nx, request.nominal + t * nstate);
        ClampControls(env.m, env.d);
        mj_step(env.m, env.d);  // its sensors describe the state that it started from
      } else {
        mj_forward(env.m, env.d);
      }
      if (Warned(env.d) || BadAcceleration(env)) return;
      if (t < steps) std::copy_n(env.d->ctrl, nu, request.applied + step * nu);
      std::copy_n(env.d->sensordata, ns, request.sensors + knot * ns);
    }
    pool.diverged(env.id) = false;
  });
}

int Linearize(Pool& pool, double eps, double* a, double* b, double* c) {
  const mjModel& model = pool.model();
  const std::size_t nx = 2 * model.nv + model.na, nu = model.nu, ns = model.nsensordata;
  return pool.Run(false, [&](const Env& env) {
    pool.diverged(env.id) = true;
    ClearWarnings(env.d);
    if (BadState(env)) return;
    mj_forward(env.m, env.d);
    if (Warned(env.d) || BadAcceleration(env)) return;
    // Every nudged solve starts from this solution. At its usual tolerance the solver would find that good enough,
    // and the derivative of the acceleration would be 0. One Newton step from here is exact to first order.
    mju_copy(env.d->qacc_warmstart, env.d->qacc, env.m->nv);
    mjOption& option = env.m->opt;
    option.tolerance = std::min(option.tolerance, 1e-6 * eps * eps);
    if (option.solver == mjSOL_NEWTON && !(option.disableflags & mjDSBL_WARMSTART)) option.iterations = 1;
    const std::size_t row = env.row;
    mjd_transitionFD(env.m, env.d, eps, false, a + row * nx * nx, nu ? b + row * nx * nu : nullptr,
                     ns ? c + row * ns * nx : nullptr, nullptr);
    pool.diverged(env.id) = Warned(env.d);
  });
}

}  // namespace gaitscope
