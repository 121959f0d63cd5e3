// Products that skip the zeros after a ReLU, which are about half of its outputs. For float32 with AVX2.
//
// A row of 64 sums fills 8 registers, and each factor that is not 0 costs one load and one multiply-add for each.
// Wider vectors or more multipliers would wait for those loads, so they stay with the dense products.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "interface.h"

#if defined(__AVX2__) && VECTOR_BYTES == 32 && !BFLOAT16
#define SPARSE 1

constexpr int kStrip = 64;
constexpr int kStripVectors = kStrip / kLanes;

// A bit for each of 64 values that is not 0. A NaN is not 0.
INLINE uint64_t NonZero(const float* values) {
  uint64_t bits = 0;
  UNROLL for (int j = 0; j < 64; j += kLanes) { bits |= static_cast<uint64_t>(Bits(Load(values + j) != 0.f)) << j; }
  return bits;
}

INLINE void PrefetchStrip(const float* strip) {
  for (int j = 0; j < kStrip; j += 16) __builtin_prefetch(strip + j);
}

// Adds to the strip `c` the sum over the set bits k of a[k a_step] times the strip at b[k b_row].
INLINE void AddStrips(uint64_t bits, const float* a, Index a_step, const float* b, Index b_row, float* c) {
  Lanes sums[kStripVectors];
  UNROLL for (int j = 0; j < kStripVectors; ++j) sums[j] = Load(c + j * kLanes);
  for (; bits; bits &= bits - 1) {
    const Index k = __builtin_ctzll(bits);
    const Lanes factor = a[k * a_step] - Lanes{};
    const float* strip = b + k * b_row;
    asm("" : "+r"(strip));  // one address for all eight loads
    UNROLL for (int j = 0; j < kStripVectors; ++j) sums[j] += factor * Load(strip + j * kLanes);
  }
  UNROLL for (int j = 0; j < kStripVectors; ++j) Store(c + j * kLanes, sums[j]);
}

// c += a b, for (rows, depth) `a`, a (depth, kStrip) matrix `b`, and a strip in each row of `c`. Depth is a multiple
// of 64: that many rows of `b` stay in the first cache.
static void AddSparseProduct(const float* a, const float* b, float* c, Index rows, Index depth, Index stride) {
  for (Index k = 0; k < depth; k += 64) {
    uint64_t next = NonZero(a + k);
    for (Index at = 0; at < rows * stride; at += stride) {
      const uint64_t bits = next;
      next = NonZero(a + at + stride + k);  // the tile has spare rows
      PrefetchStrip(c + at + stride);
      AddStrips(bits, a + at + k, 1, b + k * kStrip, kStrip, c + at);
    }
  }
}

// c += a' b, for (rows, width) `a`, a strip in each row of `b`, and a (width, kStrip) matrix `c`.
static void AddSparseTransposed(const float* a, const float* b, float* c, Index rows, Index width, Index stride) {
  const Index parts = (rows + 63) / 64, part = (rows + parts - 1) / parts;
  for (Index first = 0; first < rows; first += part, a += part * stride, b += part * stride) {
    const Index count = std::min(part, rows - first);
    for (Index k = 0; k < width; k += 2 * kLanes) {
      Words halves[2][2] = {};  // of the masks of 16 columns: rows 0 to 31, then the others
      for (int half = 0; half < 2; ++half) {
        Words left{}, right{};
        for (Index i = std::min<Index>(count, 32 * half + 32) - 1; i >= 32 * half; --i) {
          left = left + left - (Words)(Load(a + i * stride + k) != 0.f);
          right = right + right - (Words)(Load(a + i * stride + k + kLanes) != 0.f);
        }
        halves[half][0] = left, halves[half][1] = right;
      }
      uint32_t masks[2][2 * kLanes];
      std::memcpy(masks, halves, sizeof masks);
      for (int j = 0; j < 2 * kLanes; ++j) {
        float* strip = c + (k + j) * kStrip;
        PrefetchStrip(strip + 2 * kStrip);
        AddStrips(masks[0][j] | uint64_t{masks[1][j]} << 32, a + k + j, stride, b, stride, strip);
      }
    }
  }
}

#else
#define SPARSE 0
constexpr int kStrip = 0;
#endif
