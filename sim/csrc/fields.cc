#include "fields.h"

#include <mujoco/mjxmacro.h>

#include <algorithm>
#include <initializer_list>
#include <stdexcept>

namespace gaitscope {
namespace {

// MuJoCo's Python bindings drop the second axis where it is 1 for every model.
Shape ArrayShape(std::ptrdiff_t rows, std::ptrdiff_t columns, const std::string& expression) {
  return expression == "1" ? Shape{rows} : Shape{rows, columns};
}

void MarkUse(Field& field, std::initializer_list<int> groups) {
  const int* first = std::find_if(groups.begin(), groups.end(), [](int use) { return use != 0; });
  field.feeds_constants = first != groups.end() && (*first & mjSC_IN);
  field.constant = std::any_of(groups.begin(), groups.end(), [](int use) { return use & mjSC_OUT; });
}

}  // namespace

std::size_t Field::bytes() const {
  std::size_t total = type.size;
  for (std::ptrdiff_t n : shape) total *= n;
  return total;
}

std::vector<Field> ModelFields(const mjModel* m) {
  // Plain data first: building 500 strings and vectors inline would take the compiler a long time.
  struct Entry {
    const char* name;
    Type type;
    std::size_t offset;
    std::ptrdiff_t rows, columns;
    const char* expression;
  };
  MJMODEL_POINTERS_PREAMBLE(m)
#define X(type, name, rows, columns) {#name, Type::Of<type>(), offsetof(mjModel, name), m->rows, columns, #columns},
  const Entry arrays[] = {MJMODEL_POINTERS};
#undef X
#define X(type, name, size) {"opt." #name, Type::Of<type>(), offsetof(mjModel, opt.name), size, 0, ""},
#define XVEC X
  const Entry options[] = {MJOPTION_FIELDS};
#undef XVEC
#undef X
#define X(name) {#name, Type::Of<decltype(mjModel::name)>(), offsetof(mjModel, name), 0, 0, ""},
  const Entry scalars[] = {MJSETCONST_SCALARS};
#undef X
  struct Use {
    const char* name;
    int fixed, kinematics, inertia, spring;
  };
#define X(name, ...) {#name, __VA_ARGS__},
  static const Use uses[] = {MJSETCONST_ARRAYS};
#undef X

  std::vector<Field> fields;
  for (const Entry& e : arrays) {
    fields.push_back({e.name, e.type, ArrayShape(e.rows, e.columns, e.expression), e.offset, true});
  }
  for (const Use& use : uses) {
    MarkUse(fields[FindField(fields, use.name)], {use.fixed, use.kinematics, use.inertia, use.spring});
  }
  for (const Entry& e : options) {
    fields.push_back({e.name, e.type, e.rows == 1 ? Shape{} : Shape{e.rows}, e.offset, false, true});
  }
  for (const Entry& e : scalars) fields.push_back({e.name, e.type, {}, e.offset, false, false, true});
  return fields;
}

std::vector<Field> DataFields(const mjModel* m) {
  std::vector<Field> fields;
  auto add = [&](const char* name, Type type, std::size_t offset, mjtSize rows, mjtSize columns, const char* text) {
    fields.push_back({name, type, ArrayShape(rows, columns, text), offset, true});
  };
#define X(type, name, rows, columns) add(#name, Type::Of<type>(), offsetof(mjData, name), m->rows, columns, #columns);
  MJDATA_POINTERS
#undef X
  fields.push_back({"time", Type::Of<mjtNum>(), {}, offsetof(mjData, time), false});
  fields.push_back({"energy", Type::Of<mjtNum>(), {2}, offsetof(mjData, energy), false});
  fields.push_back({"ncon", Type::Of<int>(), {}, offsetof(mjData, ncon), false});
  fields.push_back({"nefc", Type::Of<int>(), {}, offsetof(mjData, nefc), false});
  return fields;
}

bool IsAsset(const std::string& name) {
  for (const char* prefix : {"mesh_", "hfield_", "tex_", "skin_", "bvh_", "oct_", "name", "paths", "text_"}) {
    if (name.starts_with(prefix)) return true;
  }
  return false;
}

int FindField(const std::vector<Field>& fields, const std::string& name) {
  for (std::size_t i = 0; i < fields.size(); i++) {
    if (fields[i].name == name) return static_cast<int>(i);
  }
  throw std::invalid_argument("unknown field " + name);
}

}  // namespace gaitscope
