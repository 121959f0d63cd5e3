// Questions about the current state. They run kinematics alone, and change nothing.
#pragma once

#include <span>

#include "pool.h"

namespace gaitscope {

enum class Alignment { kWorld, kYaw, kBody };

struct HeightQuery {
  int geom, body;
  std::span<const double> offsets;  // (P, 2)
  Alignment alignment;
  bool clearance;
};

// Both write a row per selected environment, NaN where its state is not finite, and return the number of errors.

// jacp and jacr are (n, S, 3, nv).
int SiteJacobians(Pool& pool, std::span<const int> sites, double* jacp, double* jacr);

// heights is (n, P). Throws if the height field is tilted.
int SampleHeights(Pool& pool, const HeightQuery& query, double* heights);

}  // namespace gaitscope
