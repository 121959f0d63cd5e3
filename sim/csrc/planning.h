// What trajectory optimisation asks of a simulator. Both jobs start from each environment's state, and keep it.
//
// A state is (qpos, qvel, act): nq + nv + na numbers. A difference of two states has nx = 2 nv + na.
#pragma once

#include "pool.h"

namespace gaitscope {

struct RolloutRequest {
  int steps;
  const double* ctrl;     // (n, steps, nu)
  const double* gains;    // (steps, nu, nx), or null
  const double* nominal;  // (steps, state), with gains
  double* states;         // (n, steps + 1, state)
  double* applied;        // (n, steps, nu)
  double* sensors;        // (n, steps + 1, nsensordata)
};

// Both write a row per selected environment, flag those that diverge, and return the number of errors.

// Leaves the rest of a row as it was once its environment diverges.
int Rollout(Pool& pool, const RolloutRequest& request);

// a is (n, nx, nx), b is (n, nx, nu) and c is (n, nsensordata, nx).
int Linearize(Pool& pool, double eps, double* a, double* b, double* c);

}  // namespace gaitscope
