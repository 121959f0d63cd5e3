// Plain stepping. Each function returns the number of environments in which MuJoCo raised an error.
#pragma once

#include "pool.h"

namespace gaitscope {

// nstep calls of mj_step on the selected environments.
int Step(Pool& pool, int nstep);

// mj_forward on the selected environments.
int Forward(Pool& pool);

// Gives a newly bound field its first values, and changes nothing else.
void FillOutput(Pool& pool, const Table& table);

// mj_forward and the bound fields, within a job. Returns false if the state or the result is unsound.
bool ForwardEnv(const Pool& pool, const Env& env);

}  // namespace gaitscope
