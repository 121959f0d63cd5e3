#include "models.h"

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <unordered_map>

namespace gaitscope {
namespace {

constexpr std::size_t kVolumeBytes = 6 * sizeof(mjtNum);

std::ptrdiff_t CountBodyVolumes(const mjModel* m) {
  int count = 0;
  for (int b = 0; b < m->nbody; b++) count = std::max(count, m->body_bvhadr[b] + m->body_bvhnum[b]);
  return count;
}

void RequireSameShapes(const std::vector<Field>& first, const std::vector<Field>& other) {
  for (std::size_t f = 0; f < first.size(); f++) {
    if (first[f].shape == other[f].shape || IsAsset(first[f].name)) continue;
    throw std::invalid_argument("incompatible variants: " + first[f].name + " differs in size (" +
                                std::to_string(first[f].bytes() / first[f].type.size) + " and " +
                                std::to_string(other[f].bytes() / other[f].type.size) +
                                " values); variants may differ in numbers and assets, not in structure");
  }
}

}  // namespace

Models::Models(const std::vector<const mjModel*>& sources, std::vector<int> variant_of, int workers)
    : fields_(ModelFields(sources.at(0))),
      variant_of_(std::move(variant_of)),
      tables_(fields_.size()),
      input_(fields_.size()),
      revision_(variant_of_.size()),
      changed_(fields_.size()),
      scratch_(workers),
      volumes_(FindField(fields_, "bvh_aabb")) {
  fields_[volumes_].shape[0] = CountBodyVolumes(sources[0]);
  Intern(sources);

  widest_ = *std::ranges::max_element(variants_, {}, &mjModel::nbvh);
  widest_.narena = std::ranges::max_element(variants_, {}, &mjModel::narena)->narena;

  for (Scratch& scratch : scratch_) scratch.constants.resize(fields_.size());
  for (int f = 0; f < std::ssize(fields_); f++) {
    if (!fields_[f].constant || !fields_[f].bytes()) continue;
    constants_.push_back(f);
    for (Scratch& scratch : scratch_) scratch.constants[f] = Allocate(fields_[f].bytes());
  }
  for (std::size_t v = 0; v < variants_.size(); v++) {
    if (body_volumes_[v] != body_volumes_[mesh_set_[v]]) Expand(volumes_, false);
  }
}

void Models::Intern(const std::vector<const mjModel*>& sources) {
  const std::vector<Field> data_fields = DataFields(sources[0]);
  const std::size_t body_bytes = fields_[volumes_].bytes();
  std::unordered_map<std::string_view, const char*> stored;
  std::unordered_map<std::string_view, int> mesh_sets;
  auto store = [&](const char* values, std::size_t bytes) {
    arrays_.push_back(Allocate(bytes));
    if (bytes) std::memcpy(arrays_.back().get(), values, bytes);
    return arrays_.back().get();
  };

  for (const mjModel* source : sources) {
    const std::vector<Field> own = ModelFields(source);
    RequireSameShapes(fields_, own);
    RequireSameShapes(data_fields, DataFields(source));
    if (CountBodyVolumes(source) != fields_[volumes_].shape[0]) {
      throw std::invalid_argument("incompatible variants: they differ in their number of colliding geoms");
    }
    mjModel variant = *source;
    variant.buffer = nullptr;
    for (int f = 0; f < std::ssize(own); f++) {
      if (!own[f].pointer || f == volumes_) continue;
      const std::size_t bytes = own[f].bytes();
      auto found = stored.find({own[f].In(source), bytes});
      if (found == stored.end()) {
        const char* copy = store(own[f].In(source), bytes);
        found = stored.emplace(std::string_view(copy, bytes), copy).first;
      }
      own[f].Attach(&variant, found->second, bytes);
    }

    const std::string_view volumes(own[volumes_].In(source), own[volumes_].bytes());
    body_volumes_.emplace_back(volumes.substr(0, body_bytes));
    if (auto found = mesh_sets.find(volumes.substr(body_bytes)); found != mesh_sets.end()) {
      mesh_set_.push_back(found->second);
      variant.bvh_aabb = variants_[found->second].bvh_aabb;
    } else {
      char* copy = store(volumes.data(), volumes.size());
      mesh_set_.push_back(static_cast<int>(variants_.size()));
      mesh_sets.emplace(std::string_view(copy, volumes.size()).substr(body_bytes), mesh_set_.back());
      variant.bvh_aabb = reinterpret_cast<mjtNum*>(copy);
    }
    variants_.push_back(variant);
  }
}

const char* Models::Nominal(int field, int env) const {
  const int v = variant_of_[env];
  return field == volumes_ ? body_volumes_[v].data() : fields_[field].In(&variants_[v]);
}

const Table& Models::Expand(int field, bool input) {
  if (!tables_[field]) {
    if (field == volumes_) {
      for (Scratch& scratch : scratch_) {
        scratch.volumes.resize(variants_.size());
        for (int v = 0; v < std::ssize(variants_); v++) {
          const mjModel& m = variants_[v];
          if (mesh_set_[v] != v || m.nbvhstatic == fields_[field].shape[0]) continue;
          scratch.volumes[v] = Allocate(m.nbvhstatic * kVolumeBytes);
          std::memcpy(scratch.volumes[v].get(), m.bvh_aabb, m.nbvhstatic * kVolumeBytes);
        }
      }
    }
    tables_[field] = Table(fields_[field].type, fields_[field].shape, static_cast<int>(variant_of_.size()));
    expanded_.push_back(field);
    Restore(field);
  }
  input_[field] |= input;
  return tables_[field];
}

void Models::Restore(int field) {
  const Table& table = tables_[field];
  if (!table) return;
  for (int env = 0; env < std::ssize(variant_of_); env++) {
    std::memcpy(table.Row(env), Nominal(field, env), table.row_bytes);
    revision_[env]++;
  }
}

void Models::List(Tables& tables) const {
  for (int f : expanded_) tables[(input_[f] ? "model." : "constant.") + fields_[f].name] = tables_[f];
}

bool Models::Bad(int env) const {
  return std::ranges::any_of(expanded_, [&](int f) {
    return input_[f] && fields_[f].feeds_constants && fields_[f].real() &&
           AnyBad(tables_[f].Row<mjtNum>(env), tables_[f].row_bytes / sizeof(mjtNum));
  });
}

std::size_t Models::KeyBytes() const {
  std::size_t bytes = sizeof(revision_[0]);
  for (int f : expanded_) bytes += input_[f] ? tables_[f].row_bytes : 0;
  return bytes;
}

void Models::SaveKey(int env, char* key) const {
  key = std::copy_n(reinterpret_cast<const char*>(&revision_[env]), sizeof(revision_[0]), key);
  for (int f : expanded_) {
    if (input_[f]) key = std::copy_n(tables_[f].Row(env), tables_[f].row_bytes, key);
  }
}

bool Models::KeyEquals(int env, const char* key) const {
  if (std::memcmp(key, &revision_[env], sizeof(revision_[0]))) return false;
  key += sizeof(revision_[0]);
  for (int f : expanded_) {
    if (!input_[f]) continue;
    if (std::memcmp(key, tables_[f].Row(env), tables_[f].row_bytes)) return false;
    key += tables_[f].row_bytes;
  }
  return true;
}

void Models::Checkpoint(const std::vector<int>& envs) {
  std::size_t bytes = 0;
  for (int f : expanded_) bytes += tables_[f].row_bytes * envs.size();
  if (checkpoint_.rows.size() < bytes) checkpoint_.rows.resize(bytes);
  checkpoint_.input = input_;
  checkpoint_.tables = expanded_.size();
  char* next = checkpoint_.rows.data();
  for (int env : envs) {
    for (int f : expanded_) next = std::copy_n(tables_[f].Row(env), tables_[f].row_bytes, next);
  }
}

void Models::Undo(const std::vector<int>& envs) {
  for (; expanded_.size() > checkpoint_.tables; expanded_.pop_back()) tables_[expanded_.back()] = {};
  input_ = checkpoint_.input;
  const char* bytes = checkpoint_.rows.data();
  for (int env : envs) {
    for (int f : expanded_) {
      std::copy_n(bytes, tables_[f].row_bytes, tables_[f].Row(env));
      bytes += tables_[f].row_bytes;
    }
  }
}

void Models::View(int env, int worker, mjModel* m) {
  const int v = variant_of_[env];
  *m = variants_[v];
  for (int f : expanded_) fields_[f].Attach(m, tables_[f].Row(env), tables_[f].row_bytes);
  if (const Table& table = tables_[volumes_]) {
    if (char* whole = scratch_[worker].volumes[mesh_set_[v]].get()) {
      std::memcpy(whole, table.Row(env), table.row_bytes);
      m->bvh_aabb = reinterpret_cast<mjtNum*>(whole);
    }
  }
}

void Models::SetConst(int env, int worker, mjModel* m, mjData* d) {
  revision_[env]++;
  // mj_setConst must never write an array that other environments share. It leaves the meshes' volumes alone.
  for (int f : constants_) {
    if (input_[f]) continue;
    const std::size_t bytes = fields_[f].bytes();
    if (!tables_[f]) fields_[f].Attach(m, scratch_[worker].constants[f].get(), bytes);
    std::memcpy(fields_[f].In(m), Nominal(f, env), bytes);
  }
  mj_setConst(m, d);
  for (int f : constants_) {
    const char* values = fields_[f].In(m);
    const std::size_t bytes = fields_[f].bytes();
    if (tables_[f]) {
      std::memmove(tables_[f].Row(env), values, bytes);
    } else if (std::memcmp(values, Nominal(f, env), bytes)) {
      changed_[f].store(true, std::memory_order_relaxed);
    }
  }
  // The scratch has no room for the meshes' volumes, which the caller may go on to read.
  if (!tables_[volumes_]) m->bvh_aabb = variants_[variant_of_[env]].bvh_aabb;
}

bool Models::ExpandChanged() {
  bool any = false;
  for (int f : constants_) {
    if (!changed_[f].load(std::memory_order_relaxed)) continue;
    changed_[f] = false;
    Expand(f, false);
    any = true;
  }
  return any;
}

}  // namespace gaitscope
