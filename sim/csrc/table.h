// Arrays with one row per environment, shared between the pool and NumPy.
#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace gaitscope {

using Shape = std::vector<std::ptrdiff_t>;

// An element type, as NumPy's kind letter and a size in bytes.
struct Type {
  char kind;
  std::size_t size;

  template <class T>
  static constexpr Type Of() {
    if (std::is_same_v<T, bool>) return {'b', sizeof(T)};
    if (std::is_floating_point_v<T>) return {'f', sizeof(T)};
    return {std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
  }
};

// Zeroed memory, aligned as MuJoCo aligns its own arrays.
inline std::shared_ptr<char> Allocate(std::size_t bytes) {
  constexpr std::align_val_t kAlign{64};
  char* data = static_cast<char*>(::operator new(bytes + 1, kAlign));
  std::memset(data, 0, bytes);
  return {data, [](char* p) { ::operator delete(p, kAlign); }};
}

// Copies of a Table share its memory, which never moves and lives as long as any of them.
struct Table {
  Type type{};
  Shape shape;  // of one row
  std::size_t row_bytes = 0;
  std::shared_ptr<char> data;

  Table() = default;
  Table(Type type, Shape shape, int rows, std::shared_ptr<char> memory = nullptr)
      : type(type), shape(std::move(shape)), row_bytes(type.size), data(std::move(memory)) {
    for (std::ptrdiff_t n : this->shape) row_bytes *= n;
    if (!data) data = Allocate(row_bytes * rows);
  }

  explicit operator bool() const { return data != nullptr; }

  template <class T = char>
  T* Row(int env) const {
    return reinterpret_cast<T*>(data.get() + row_bytes * env);
  }
};

using Tables = std::map<std::string, Table>;

}  // namespace gaitscope
