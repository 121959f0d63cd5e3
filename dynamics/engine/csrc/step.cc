// MuJoCo's Euler step for a block of robots, and the functions that Python calls.

// clang-format off: each header needs those before it
#include "pool.h"
#include "simd.h"
#include "algebra.h"
#include "interface.h"
#include "tree.h"
#include "motors.h"
#include "terrain.h"
#include "hull.h"
#include "collide.h"
#include "equalities.h"
#include "constraints.h"
#include "solver.h"
#include "workspace.h"
#include "constants.h"
// clang-format on

static Robots Block(const Model& m, Index block) {
  Lanes* fields[sizeof(Robots) / sizeof(Lanes*)];
  __builtin_memcpy(fields, &m.robots, sizeof(Robots));
  for (Lanes*& field : fields) field += block * m.block_size;
  Robots r;
  __builtin_memcpy(&r, fields, sizeof(Robots));
  return r;
}

// Has the solves of this step load the next block, and asks for the outputs' lines of this one.
INLINE void LookAhead(const Model& m, const Robots& r, Index block, Prefetcher& ahead) {
  const int lines = ((r.warm - r.qpos) + m.often_warm) * sizeof(Lanes) / 64;
  ahead.next = (const char*)(r.qpos + m.block_size);
  ahead.lines = block + 1 < m.stride ? lines / ((m.substeps + 1) * m.sweeps + 1) + 1 : 0;
  auto ask = [&](const Lanes* output, int count) {
    for (int i = 0; i < count; ++i) __builtin_prefetch(output + (Index)i * m.stride + block, 1, 2);
  };
  ask(m.qpos, m.link_count + 6), ask(m.qvel, m.link_count + 5);
  ask(m.torque, m.link_count - 1), ask(m.contact_force, 3 * m.groups);
}

// As mj_forward: solves for the constraints' forces under the present torques, and leaves all forces in `w.whitened`.
NOINLINE void Forward(const Model& m, const Robots& r, Workspace& w) {
  Kinematics(m, r, r.qpos, r.qvel, w.tree);
  const int candidates = Collide(m, r, w.tree, w.shapes, w.candidates);
  Factor(m, r.dof_armature, w.tree);
  for (int i = 0; i < 6; ++i) w.forces[i] = -r.dof_damping[i] * r.qvel[i];
  for (int k = 1; k < m.link_count; ++k) {
    const Lanes stretch = r.qpos[6 + k] - m.links[k].spring_rest;
    w.forces[5 + k] = r.torque[k - 1] - r.dof_damping[5 + k] * r.qvel[5 + k] - m.links[k].spring * stretch;
  }
  Whiten(m, w.forces, w.tree, w.whitened);

  Constraints& c = w.constraints;
  c.joint_count = c.contact_count = 0, c.unused = c.memory;
  if (m.equality_rows) CloseLoops(m, r, w.tree, w.whitened, c.memory, c.closure);
  AddJointRows(m, r, w.tree, c);
  for (int i = 0; i < candidates; ++i) {
    if (Any(w.candidates[i].near)) AddContacts(m, r, w.tree, w.candidates[i], c);
  }
  (m.equality_rows ? Solve<true> : Solve<false>)(m, c, w.whitened, w.ahead);
}

// Implicit damping, as (M + h D)^-1 M a = a - (M + h D)^-1 h D a: a lane without any is left exactly as it is.
NOINLINE void Damp(const Model& m, const Robots& r, Workspace& w) {
  const int dofs = m.link_count + 5;
  Ints damped{};
  for (int i = 0; i < dofs; ++i) {
    const Lanes added = m.timestep * r.dof_damping[i];
    damped |= added != 0;
    w.spare[i] = r.dof_armature[i] + added;
    w.forces[i] = added * w.qacc[i];
  }
  if (!Any(damped)) return;
  Factor(m, w.spare, w.tree);
  for (int k = 0; k < m.link_count; ++k) Set(w.tree.links[k].force, Zero<6>());
  Whiten(m, w.forces, w.tree, w.whitened);
  Accelerate(m, w.whitened, w.tree, w.spare);
  for (int i = 0; i < dofs; ++i) w.qacc[i] -= w.spare[i];
}

NOINLINE void Integrate(const Model& m, const Robots& r, const Lanes* qacc) {
  const float h = m.timestep;
  for (int i = 0; i < m.link_count + 5; ++i) r.qvel[i] += h * qacc[i];
  for (int i = 0; i < 3; ++i) r.qpos[i] += h * r.qvel[i];
  for (int k = 1; k < m.link_count; ++k) r.qpos[6 + k] += h * r.qvel[5 + k];

  const Vec3 spin = Load<3>(r.qvel + 3), imaginary = Load<3>(r.qpos + 4);
  const Lanes speed = Sqrt(Dot(spin, spin) + 1e-20f), real = r.qpos[3];
  Lanes sine, cosine;
  SinCos(speed * (h / 2), sine, cosine);
  const Vec3 turn = spin * (sine / speed), vector = Cross(imaginary, turn, imaginary * cosine + turn * real);
  const Lanes scalar = real * cosine - Dot(imaginary, turn), scale = 1 / Sqrt(scalar * scalar + Dot(vector, vector));
  r.qpos[3] = scalar * scale;
  Set(*(Vec3*)(r.qpos + 4), vector * scale);
}

// Where any of `count` values is NaN, or past MuJoCo's own bound.
INLINE Ints OutOfBounds(const Lanes* values, int count) {
  Ints good = ~Ints{};
  for (int i = 0; i < count; ++i) good &= Abs(values[i]) < 1e10f;
  return ~good;
}

// Erases the torques, the delayed targets and the warm start.
static void ClearHistory(const Model& m, const Robots& r, Ints mask) {
  for (int j = 0; j < m.link_count - 1; ++j) r.torque[j] = Where(~mask, r.torque[j]);
  *r.primed = Where(~mask, *r.primed);
  for (const Shape* shape = m.shapes; shape < m.shapes + m.shape_count; ++shape) {
    for (int i = 0; shape->hull_size && i <= kHullPoints; ++i) ((Ints*)r.warm)[shape->memory + i] &= ~mask;
  }
  *r.clock = (Lanes)((Words)*r.clock + (Words)(mask & 1));
}

// Reports on the lanes of `mask`, after Forward. Those that have diverged are flagged and put at qpos0.
NOINLINE void WriteOutputs(const Model& m, const Robots& r, const Workspace& w, Index block, Ints mask, Ints lost) {
  const int joints = m.link_count - 1;
  SumContacts(m, r, w.constraints, mask);
  lost |= OutOfBounds(r.qpos, joints + 7) | OutOfBounds(r.qvel, joints + 6) | OutOfBounds(w.whitened, joints + 6);
  lost = mask & (lost | OutOfBounds(r.contact_force, 3 * m.groups));
  *r.diverged = mask ? Where(lost, Splat(1)) : *r.diverged;
  if (Any(lost)) {
    for (int i = 0; i < joints + 7; ++i) r.qpos[i] = lost ? Splat(m.qpos0[i]) : r.qpos[i];
    for (int i = 0; i < joints + 6; ++i) r.qvel[i] = Where(~lost, r.qvel[i]);
    for (int i = 0; i < 3 * m.groups; ++i) r.contact_force[i] = Where(~lost, r.contact_force[i]);
    ClearHistory(m, r, lost);
  }
  // Adding 0 turns -0 into 0: the sign of a zero is the one thing that another lane's constraints can change.
  auto write = [&](Lanes* to, Lanes* from, int count) {
    for (int i = 0; i < count; ++i) to[(Index)i * m.stride + block] = from[i] += 0.0f;
  };
  write(m.qpos, r.qpos, joints + 7), write(m.qvel, r.qvel, joints + 6);
  write(m.torque, r.torque, joints), write(m.contact_force, r.contact_force, 3 * m.groups);
  for (int lane = 0; lane < kLanes; ++lane) m.diverged[block * kLanes + lane] = (*r.diverged)[lane] != 0;
}

// Calls `body(i, workspace)` for each i in [0, count), with `robots` to a grain. Returns 1 if memory ran out.
template <class Body>
static int ForBlocks(const Model& m, const Team& team, Index count, int robots, const Body& body) {
  return ParallelFor(team, count, robots / kLanes, [&](Index begin, Index end) {
    Workspace w(m);
    if (!w.allocated) return 1;
    const FlushDenormals flush;
    for (Index i = begin; i < end; ++i) body(i, w);
    return 0;
  });
}

// One control step of `count` blocks from `start` on, towards the (robots, joints) targets of all blocks.
EXPORT int step(const Model& m, const float* targets, Index start, Index count, const Team& team) {
  return ForBlocks(m, team, count, 32, [&](Index i, Workspace& w) {  // 32 robots fill cache lines of the outputs
    const Index block = start + i;
    const Robots r = Block(m, block);
    const Index first = block * kLanes, left = m.count - first;
    ReceiveTargets(m, r, targets + first * (m.link_count - 1), left < kLanes ? left : kLanes);
    LookAhead(m, r, block, w.ahead);
    Ints lost{};
    for (int substep = 0; substep < m.substeps; ++substep) {
      Motors(m, r, substep, w.spare);
      Forward(m, r, w);
      SaveWarmStart(r, w.constraints);
      Accelerate(m, w.whitened, w.tree, w.qacc);
      lost |= OutOfBounds(w.qacc, m.link_count + 5);
      if (m.implicit_damping) Damp(m, r, w);
      Integrate(m, r, w.qacc);
    }
    Forward(m, r, w);  // for contact forces of the same instant as qpos
    SaveWarmStart(r, w.constraints);
    WriteOutputs(m, r, w, block, ~Ints{}, lost);
  });
}

// Finishes the reset of the robots that are marked as `restarting` in the listed blocks.
EXPORT int restart(const Model& m, const Index* blocks, Index count, const Team& team) {
  return ForBlocks(m, team, count, 256, [&](Index i, Workspace& w) {  // fewer robots are done before a helper wakes
    const Index block = blocks[i];
    const Robots r = Block(m, block);
    const Ints mask = *r.restarting != 0;
    *r.restarting = Lanes{};
    DeriveInertias(m, r);
    DeriveWeights(m, r, w);
    ClearHistory(m, r, mask);
    Forward(m, r, w);
    WriteOutputs(m, r, w, block, mask, Ints{});
  });
}
