// The fields of mjModel and mjData by name, from MuJoCo's X macros.
#pragma once

#include <mujoco/mujoco.h>

#include <string>
#include <vector>

#include "table.h"

namespace gaitscope {

struct Field {
  std::string name;
  Type type;
  Shape shape;
  std::size_t offset;            // of the member in its struct
  bool pointer;                  // whether the member points to the values, or holds them
  bool feeds_constants = false;  // mj_setConst reads it
  bool constant = false;         // mj_setConst writes it

  std::size_t bytes() const;
  bool real() const { return type.kind == 'f' && type.size == sizeof(mjtNum); }

  // The values of this field in an mjModel or mjData.
  char* In(const void* owner) const {
    char* member = const_cast<char*>(static_cast<const char*>(owner)) + offset;
    if (pointer) std::memcpy(&member, member, sizeof(member));
    return member;
  }

  // Makes `m` use `values`: in place for an array, as a copy for a field held by value.
  void Attach(mjModel* m, const char* values, std::size_t size) const {
    char* member = reinterpret_cast<char*>(m) + offset;
    if (pointer) {
      std::memcpy(member, &values, sizeof(values));
    } else {
      std::memcpy(member, values, size);
    }
  }
};

// Whether any of n values is NaN or beyond MuJoCo's limit of 1e10.
inline bool AnyBad(const mjtNum* values, mjtSize n) {
  bool bad = false;
  for (mjtSize i = 0; i < n; i++) bad |= !(values[i] >= -mjMAXVAL && values[i] <= mjMAXVAL);
  return bad;
}

// Arrays, options ("opt.gravity") and the scalars that mj_setConst writes. The order is the same for every model.
std::vector<Field> ModelFields(const mjModel* m);

// Arrays of fixed size, and the counts of contacts and constraints.
std::vector<Field> DataFields(const mjModel* m);

// Whether a model field belongs to meshes, textures, height fields or names, whose sizes may differ between variants.
bool IsAsset(const std::string& name);

// The index of the field of this name; throws if there is none.
int FindField(const std::vector<Field>& fields, const std::string& name);

}  // namespace gaitscope
