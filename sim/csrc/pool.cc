#include "pool.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "hooks.h"
#include "race_notes.h"

#ifndef _WIN32
#include <unistd.h>
#endif

namespace gaitscope {
namespace {

long Process() {
#ifdef _WIN32
  return 0;
#else
  return getpid();
#endif
}

}  // namespace

Pool::Pool(const std::vector<const mjModel*>& sources, const std::vector<int>& variant_of, int threads, bool persistent)
    : size_(static_cast<int>(variant_of.size())),
      threads_(threads),
      persistent_(persistent),
      models_(sources, variant_of, threads),
      data_fields_(DataFields(sources[0])),
      diverged_(Type::Of<bool>(), {}, size_),
      row_of_(size_) {
  mjBatchConfig config;
  mjb_defaultConfig(&config);
  config.nthread = threads;
  config.persistent = persistent;
  char error[1024] = "";
  batch_.reset(mjb_makeBatch(&models_.widest(), size_, &config, error, sizeof(error)),
               [owner = Process()](mjBatch* batch) {
                 // A forked child has none of the threads, and would wait for them for ever.
                 if (owner == Process()) mjb_deleteBatch(batch);
               });
  if (!batch_) throw std::invalid_argument(std::string("MuJoCo cannot batch this model: ") + error);

  for (const mjModel& m : models_.variants()) {
    // A sensor with a delay or an interval keeps a history, which is part of the state.
    if (m.nhistory || persistent) pure_models_ = false;
  }
  if (sources.size() > 1) {
    Select(std::nullopt);
    if (Run(true, [](const Env& env) { mj_resetData(env.m, env.d); })) {
      throw std::invalid_argument("MuJoCo cannot reset a variant: " + Errors().begin()->second);
    }
  }
}

const std::vector<int>& Pool::Select(Ids ids) {
  if (!ids) {
    selected_.resize(size_);
    std::iota(selected_.begin(), selected_.end(), 0);
    row_of_ = selected_;
    return selected_;
  }
  selected_.clear();
  for (std::int64_t id : *ids) {
    if (id < 0 || id >= size_) {
      throw std::invalid_argument("env_ids: " + std::to_string(id) + " is out of range for " + std::to_string(size_) +
                                  " environments");
    }
    row_of_[id] = static_cast<int>(selected_.size());
    selected_.push_back(static_cast<int>(id));
  }
  std::ranges::sort(selected_);
  if (auto twice = std::ranges::adjacent_find(selected_); twice != selected_.end()) {
    throw std::invalid_argument("env_ids: " + std::to_string(*twice) + " is repeated; give each environment once");
  }
  return selected_;
}

int Pool::Dispatch(bool save, const void* job, Call call) {
  if (selected_.empty()) return 0;
  static std::atomic<std::uint64_t> runs = 0;
  InstallHooks();
  job_ = job;
  call_ = call;
  serial_ = ++runs;
  next_worker_ = 0;
  pure_ = pure_models_ && !HasCallbacks();
  race_notes::RunBegins(race_tokens_);
  const int failed = mjb_apply(batch_.get(), selected_.data(), static_cast<int>(selected_.size()), Enter, this, save);
  race_notes::RunEnds(race_tokens_);
  SetMuted(false);
  return failed;
}

void Pool::Enter(const mjModel*, mjData* d, int id, void* self) {
  Pool& pool = *static_cast<Pool*>(self);
  race_notes::JobBegins(pool.race_tokens_);
  // The runtime does not number its threads, so each takes a number on its first environment of a Run.
  thread_local std::uint64_t serial = 0;
  thread_local int worker = 0;
  if (serial != pool.serial_) {
    serial = pool.serial_;
    worker = pool.next_worker_.fetch_add(1, std::memory_order_relaxed);
    SetMuted(true);
  }
  mjModel m;
  pool.models_.View(id, worker, &m);
  m.vis.global.bvactive = 0;  // only a viewer reads these flags, and clearing them is slow with meshes
  pool.call_(pool.job_, {id, pool.row_of_[id], worker, pool.models_.Bad(id), &m, d});
  race_notes::JobEnds(pool.race_tokens_);
}

std::map<int, std::string> Pool::Errors() const {
  std::map<int, std::string> errors;
  for (int id : selected_) {
    if (mjb_status(batch_.get())[id]) errors[id] = mjb_error(batch_.get(), id);
  }
  return errors;
}

const Table& Pool::Bind(const std::string& name) {
  if (!outputs_.contains(name)) {
    const Field& field = data_fields_[FindField(data_fields_, name)];
    outputs_[name] = {&field, Table(field.type, field.shape, size_)};
    lazy_forces_ |= name == "cacc" || name == "cfrc_int" || name == "cfrc_ext";
    lazy_velocities_ |= name == "subtree_linvel" || name == "subtree_angmom";
  }
  return outputs_[name].table;
}

void Pool::CopyOutputs(const Env& env, const Table* only) const {
  for (const auto& [name, output] : outputs_) {
    if (!output.table.row_bytes || (only && only != &output.table)) continue;
    std::memcpy(output.table.Row(env.id), output.field->In(env.d), output.table.row_bytes);
  }
}

void Pool::ComputeLazy(const Env& env) const {
  if (lazy_velocities_) mj_subtreeVel(env.m, env.d);
  if (lazy_forces_) mj_rnePostConstraint(env.m, env.d);
}

void Pool::Observe(const Env& env, bool on) const {
  if (!pure_) return;
  on = on && !outputs_.empty();
  env.m->nsensor = on ? model().nsensor : 0;
  env.m->ncam = on ? model().ncam : 0;
  env.m->nlight = on ? model().nlight : 0;
}

Tables Pool::List() const {
  auto in_batch = [&](void* memory) { return std::shared_ptr<char>(batch_, static_cast<char*>(memory)); };
  Tables tables;
  tables["state"] = Table(Type::Of<mjtNum>(), {mjb_nstate(batch_.get())}, size_, in_batch(mjb_state(batch_.get())));
  tables["warnings"] = Table(Type::Of<int>(), {mjNWARNING, 2}, size_, in_batch(mjb_warning(batch_.get())));
  tables["diverged"] = diverged_;
  for (const auto& [name, output] : outputs_) tables["data." + name] = output.table;
  models_.List(tables);
  return tables;
}

}  // namespace gaitscope
