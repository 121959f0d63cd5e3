#include "reset.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include "step.h"

namespace gaitscope {
namespace {

constexpr std::string_view kNotNegative[] = {
    "body_mass",       "body_inertia", "geom_friction",    "geom_size",      "pair_friction",
    "dof_armature",    "dof_damping",  "dof_frictionloss", "tendon_damping", "tendon_frictionloss",
    "tendon_armature", "opt.timestep", "opt.density",      "opt.viscosity"};

[[noreturn]] void Refuse(const std::string& name, int env, std::size_t index, double value, const char* rule) {
  char text[256];
  std::snprintf(text, sizeof(text), " of environment %d is %g at flat index %zu; %s", env, value, index, rule);
  throw std::invalid_argument(name + text);
}

void CheckFinite(const std::string& name, int env, const double* values, std::size_t n) {
  for (std::size_t i = 0; i < n; i++) {
    if (AnyBad(values + i, 1)) Refuse(name, env, i, values[i], "it must be finite, and within 1e10");
  }
}

void CheckModelRow(const mjModel& m, const Field& field, int env, const char* row) {
  if (!field.real()) return;
  const double* values = reinterpret_cast<const double*>(row);
  const std::size_t n = field.bytes() / sizeof(double);
  if (field.feeds_constants) CheckFinite(field.name, env, values, n);
  const bool not_negative = std::ranges::count(kNotNegative, field.name);
  for (std::size_t i = 0; i < n; i++) {
    if (!std::isfinite(values[i])) Refuse(field.name, env, i, values[i], "it must be finite");
    if (not_negative && values[i] < 0) Refuse(field.name, env, i, values[i], "it cannot be negative");
  }
  if (field.name == "opt.timestep" && values[0] == 0) Refuse(field.name, env, 0, 0, "it must be positive");
  if (field.name != "body_mass") return;
  // A body with joints needs mass, of its own or welded to it.
  for (int body = 1; body < m.nbody; body++) {
    if (!m.body_dofnum[body] || values[body] > 0) continue;
    double mass = 0;
    for (int other = body; other < m.nbody; other++) mass += m.body_weldid[other] == body ? values[other] : 0;
    if (mass == 0 && m.body_mass[body] > 0) Refuse(field.name, env, body, 0, "a moving body needs a positive mass");
  }
}

void Check(Pool& pool, const std::vector<int>& envs, const ResetRequest& request) {
  const mjModel& m = pool.model();
  for (int env : envs) {
    const std::size_t row = pool.RowOf(env);
    if (request.qpos) CheckFinite("qpos", env, request.qpos + row * m.nq, m.nq);
    if (request.qvel) CheckFinite("qvel", env, request.qvel + row * m.nv, m.nv);
    for (const Patch& patch : request.patches) {
      const Field& field = pool.models().fields()[patch.field];
      CheckModelRow(m, field, env, static_cast<const char*>(patch.values) + row * field.bytes());
    }
  }
}

// Runs mj_setConst on the selected environments until every constant that changes has a table. If MuJoCo objects,
// returns to the models' checkpoint and throws.
void DeriveConstants(Pool& pool, const std::vector<int>& envs) {
  Models& models = pool.models();
  int failed;
  do {
    failed = pool.Run(false, [&](const Env& env) { models.SetConst(env.id, env.worker, env.m, env.d); });
  } while (models.ExpandChanged() && !failed);
  if (!failed) return;
  models.Undo(envs);
  const auto [env, message] = *pool.Errors().begin();
  throw std::invalid_argument("MuJoCo refuses the model of environment " + std::to_string(env) + ": " + message);
}

}  // namespace

int Reset(Pool& pool, Control* control, Ids ids, const ResetRequest& request) {
  const std::vector<int>& envs = pool.Select(ids);
  Check(pool, envs, request);

  Models& models = pool.models();
  const bool derive =
      std::ranges::any_of(request.patches, [&](const Patch& p) { return models.fields()[p.field].feeds_constants; });
  if (derive) models.Checkpoint(envs);
  for (const Patch& patch : request.patches) {
    const Table& table = models.Expand(patch.field, true);
    const char* rows = static_cast<const char*>(patch.values);
    for (int env : envs) std::copy_n(rows + pool.RowOf(env) * table.row_bytes, table.row_bytes, table.Row(env));
  }
  if (derive) DeriveConstants(pool, envs);

  return pool.Run(true, [&](const Env& env) {
    pool.diverged(env.id) = true;  // stands if MuJoCo raises an error
    mj_resetDataKeyframe(env.m, env.d, request.keyframe);
    if (request.qpos) std::copy_n(request.qpos + env.row * env.m->nq, env.m->nq, env.d->qpos);
    if (request.qvel) std::copy_n(request.qvel + env.row * env.m->nv, env.m->nv, env.d->qvel);
    if (control) control->Forget(env.id);
    if (!ForwardEnv(pool, env)) return;
    if (control) control->Publish(env);
    pool.diverged(env.id) = false;
  });
}

void SetConst(Pool& pool, Ids ids) {
  const std::vector<int>& envs = pool.Select(ids);
  Models& models = pool.models();
  for (int f = 0; f < std::ssize(models.fields()); f++) {
    if (!models.Input(f)) continue;
    for (int env : envs) CheckModelRow(pool.model(), models.fields()[f], env, models.Input(f)->Row(env));
  }
  models.Checkpoint(envs);
  DeriveConstants(pool, envs);
}

}  // namespace gaitscope
