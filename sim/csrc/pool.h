// Many environments on MuJoCo's batch runtime. Every operation is a job that Run applies to each environment.
#pragma once

#include <mujoco/mjbatch.h>
#include <mujoco/mujoco.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fields.h"
#include "models.h"
#include "table.h"

namespace gaitscope {

// What a job sees of one environment.
struct Env {
  int id;
  int row;         // its position among the ids of the call
  int worker;      // in [0, threads)
  bool bad_model;  // see Models::Bad
  mjModel* m;      // the header is the job's to edit; its arrays are shared
  mjData* d;       // holds the state; derived fields are another environment's until computed
};

// Environments in the caller's order; nullopt selects all.
using Ids = std::optional<std::span<const std::int64_t>>;

class Pool {
 public:
  Pool(const std::vector<const mjModel*>& sources, const std::vector<int>& variant_of, int threads, bool persistent);

  int size() const { return size_; }
  int threads() const { return threads_; }
  bool persistent() const { return persistent_; }
  Models& models() { return models_; }
  const mjModel& model() const { return models_.variants()[0]; }
  const std::vector<Field>& data_fields() const { return data_fields_; }

  // Chooses the environments of the next Runs, and returns them sorted. Throws on a repeated or unknown id.
  const std::vector<int>& Select(Ids ids);
  int RowOf(int env) const { return row_of_[env]; }

  // Calls job(const Env&) for each selected environment, on the batch's threads, and returns how many raised a MuJoCo
  // error. With `save`, the state that the job leaves in `d` is kept. An error leaves the job by longjmp and keeps the
  // old state, so a job holds nothing that has a destructor, and does not throw.
  template <class Job>
  int Run(bool save, const Job& job) {
    return Dispatch(save, &job, [](const void* erased, const Env& env) { (*static_cast<const Job*>(erased))(env); });
  }

  // MuJoCo's messages for the environments that failed in the last Run.
  std::map<int, std::string> Errors() const;

  // Gives an mjData field a table, which CopyOutputs fills.
  const Table& Bind(const std::string& name);

  // Copies the bound fields, or just `only`, out of an environment.
  void CopyOutputs(const Env& env, const Table* only = nullptr) const;

  // Computes the bound fields that mj_forward leaves to the sensors that need them.
  void ComputeLazy(const Env& env) const;
  bool has_lazy() const { return lazy_forces_ || lazy_velocities_; }

  // Switches sensors, cameras and lights off in an environment's header where that changes no physics, or back on if
  // any field is bound. Jobs begin with everything on.
  void Observe(const Env& env, bool on) const;

  // Whether, in this Run, a step depends on nothing but state and model, and sensors have no part in it.
  bool pure() const { return pure_; }

  bool& diverged(int env) const { return *diverged_.Row<bool>(env); }

  // Every table by name: "state", "diverged", "warnings", "data.<field>" and those of the models.
  Tables List() const;

 private:
  struct Output {
    const Field* field;
    Table table;
  };
  using Call = void (*)(const void*, const Env&);

  int Dispatch(bool save, const void* job, Call call);
  static void Enter(const mjModel* unused, mjData* d, int id, void* self);

  int size_, threads_;
  bool persistent_;
  Models models_;
  std::shared_ptr<mjBatch> batch_;
  std::vector<Field> data_fields_;
  std::map<std::string, Output> outputs_;
  Table diverged_;
  bool lazy_forces_ = false, lazy_velocities_ = false;
  bool pure_models_ = true;

  // The Run in progress.
  std::vector<int> selected_, row_of_;
  const void* job_ = nullptr;
  Call call_ = nullptr;
  std::uint64_t serial_ = 0;
  std::atomic<int> next_worker_ = 0;
  bool pure_ = false;
  char race_tokens_[2] = {};
};

inline bool BadState(const Env& env) {
  return env.bad_model || AnyBad(env.d->qpos, env.m->nq) || AnyBad(env.d->qvel, env.m->nv);
}

// The solver can answer a NaN force with a finite acceleration, so its input is checked too.
inline bool BadAcceleration(const Env& env) {
  return AnyBad(env.d->qacc, env.m->nv) || AnyBad(env.d->qacc_smooth, env.m->nv);
}

inline void ClearWarnings(mjData* d) { std::memset(d->warning, 0, sizeof(d->warning)); }

// Whether MuJoCo met a bad number, or dropped contacts for lack of memory, since ClearWarnings.
inline bool Warned(const mjData* d) {
  for (int w = 0; w < mjNWARNING; w++) {
    if (w != mjWARN_INERTIA && d->warning[w].number) return true;
  }
  return false;
}

}  // namespace gaitscope
