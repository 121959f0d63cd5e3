// Each environment's model, without a copy of it for each.
//
// A variant is an mjModel header whose arrays are stored once per distinct content. A field that differs between
// environments has a table. An environment's model is its variant's header, pointed at its rows of those tables.
#pragma once

#include <mujoco/mujoco.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fields.h"
#include "table.h"

namespace gaitscope {

class Models {
 public:
  // Copies what it needs of `sources`. Environment i uses sources[variant_of[i]].
  Models(const std::vector<const mjModel*>& sources, std::vector<int> variant_of, int workers);

  // A model whose mjData fits every variant.
  const mjModel& widest() const { return widest_; }
  const std::vector<mjModel>& variants() const { return variants_; }
  const std::vector<Field>& fields() const { return fields_; }

  // Gives a field a table, filled with each environment's nominal values. An `input` belongs to the user; any other
  // table holds constants, which SetConst derives anew from nominal values.
  const Table& Expand(int field, bool input);

  // Returns a table to nominal values.
  void Restore(int field);

  // Adds the tables, as "model.<field>" for inputs and "constant.<field>" for the rest.
  void List(Tables& tables) const;

  // The table of a field that belongs to the user, or null.
  const Table* Input(int field) const { return input_[field] ? &tables_[field] : nullptr; }

  // Whether the user wrote a bad number into an environment's geometry or inertia. MuJoCo's collision code can crash
  // on those, so such an environment must not be run.
  bool Bad(int env) const;

  // A key identifies an environment's model: it holds the inputs, and a count of the changes to the constants.
  std::size_t KeyBytes() const;
  void SaveKey(int env, char* key) const;
  bool KeyEquals(int env, const char* key) const;

  // Undo returns `envs` to their rows at Checkpoint, and drops the tables made since.
  void Checkpoint(const std::vector<int>& envs);
  void Undo(const std::vector<int>& envs);

  // Writes an environment's model into `m`. It is valid until this worker's next View.
  void View(int env, int worker, mjModel* m);

  // Runs mj_setConst on a View, using `d` as scratch. A constant that changes but has no table is noted and lost:
  // call ExpandChanged afterwards, and repeat the work if it returns true.
  void SetConst(int env, int worker, mjModel* m, mjData* d);
  bool ExpandChanged();

 private:
  struct Scratch {
    std::vector<std::shared_ptr<char>> constants;  // by field: where mj_setConst writes those that have no table
    std::vector<std::shared_ptr<char>> volumes;    // by set of meshes: a whole bvh_aabb
  };

  void Intern(const std::vector<const mjModel*>& sources);
  const char* Nominal(int field, int env) const;

  std::vector<Field> fields_;
  std::vector<mjModel> variants_;
  std::vector<int> variant_of_;
  mjModel widest_;
  std::vector<std::shared_ptr<char>> arrays_;  // the variants' distinct arrays

  std::vector<Table> tables_;  // by field
  std::vector<char> input_;    // by field
  std::vector<int> expanded_;  // the fields that have a table
  std::vector<int> constants_;
  std::vector<std::uint64_t> revision_;     // by environment
  std::vector<std::atomic<bool>> changed_;  // by field
  std::vector<Scratch> scratch_;            // by worker

  struct {
    std::vector<char> rows, input;
    std::size_t tables;
  } checkpoint_;

  // bvh_aabb holds the bodies' volumes, which follow the centre of mass, and then the meshes', which are megabytes
  // that never change. Its Field and its table cover the first part alone.
  int volumes_;
  std::vector<std::string> body_volumes_;  // by variant
  std::vector<int> mesh_set_;              // by variant: the first variant with the same meshes' volumes
};

}  // namespace gaitscope
