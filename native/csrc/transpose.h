// Transposing in registers, a square of vectors at a time.

#pragma once

#include <utility>

#include "simd.h"

// The lanes of `a` and `b` in turn, from lane `first` of each on.
template <int first, int... lane>
INLINE Lanes Zip(Lanes a, Lanes b, std::integer_sequence<int, lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (first + lane / 2 + lane % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, Ints{(first + lane / 2 + lane % 2 * kLanes)...});
#endif
}

INLINE void Transpose(Lanes (&square)[kLanes]) {
  constexpr int kHalf = kLanes / 2;
  constexpr auto kAll = std::make_integer_sequence<int, kLanes>();
  UNROLL for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Lanes zipped[kLanes];
    UNROLL for (int i = 0; i < kHalf; ++i) {
      zipped[2 * i] = Zip<0>(square[i], square[i + kHalf], kAll);
      zipped[2 * i + 1] = Zip<kHalf>(square[i], square[i + kHalf], kAll);
    }
    UNROLL for (int i = 0; i < kLanes; ++i) square[i] = zipped[i];
  }
}
