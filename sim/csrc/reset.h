// Sparse reset, with new model values for the environments that are reset.
#pragma once

#include <vector>

#include "control.h"
#include "pool.h"

namespace gaitscope {

struct Patch {
  int field;           // index into Models::fields
  const void* values;  // a row per id, in the field's own type
};

struct ResetRequest {
  const double* qpos;  // a row per id, or null
  const double* qvel;
  int keyframe;  // -1 for qpos0
  std::vector<Patch> patches;
};

// Resets the environments and runs mj_forward. Throws, with nothing changed, if a value is refused by us or by
// mj_setConst. Returns the number of environments in which MuJoCo raised any other error. `control` may be null.
int Reset(Pool& pool, Control* control, Ids ids, const ResetRequest& request);

// Runs mj_setConst, and keeps the state. Throws if a value is refused.
void SetConst(Pool& pool, Ids ids);

}  // namespace gaitscope
