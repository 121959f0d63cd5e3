// Vectors of VECTOR_BYTES bytes, and the operands of matrix products: floats, or with BFLOAT16 pairs of bfloat16.

#include <cstdint>
#include <cstring>

#if BFLOAT16 && defined(__AVX512BF16__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))

using Index = long long;
typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Bits __attribute__((vector_size(VECTOR_BYTES)));
constexpr int kLanes = VECTOR_BYTES / 4;

constexpr Index RoundUp(Index count, Index multiple) { return (count + multiple - 1) / multiple * multiple; }

// Through `memcpy`, GCC would take some vectors by way of the stack.
typedef float Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

template <typename Vector = Floats>
static INLINE Vector Load(const void* from) {
  return (Vector) * (const Unaligned*)from;
}

template <typename Vector>
static INLINE void Store(void* to, Vector value) {
  *(Unaligned*)to = (Floats)value;
}

static INLINE float Sum(Floats value) {
  typedef float Four __attribute__((vector_size(16)));
  Four parts[kLanes / 4];
  std::memcpy(parts, &value, sizeof value);
  for (int i = 1; i < kLanes / 4; ++i) parts[0] += parts[i];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

// x where it is positive or NaN, else exp(x) - 1 = 2^n (exp(r) - 1) + 2^n - 1, with x = n ln 2 + r. Error below 2e-7.
static INLINE Floats Elu(Floats x) {
  constexpr float kRound = 12582912.f + 127;  // adding it leaves n, with the exponent's bias, in the lowest bits
  const Floats lowest = -20.f - Floats{}, bounded = x > lowest ? x : lowest;
  const Floats rounded = bounded * 1.44269504f + kRound, r = bounded - (rounded - kRound) * 0.693147181f;
  const Floats power = (Floats)((Bits)rounded << 23);
  const Floats tail = (r * 8.3125249e-3f + 4.1890113e-2f) * r + 1.6667114e-1f;
  const Floats series = ((tail * r + 4.9999232e-1f) * r + 1.f) * r;
  return x < 0.f ? power * series + (power - 1.f) : x;
}

#if !BFLOAT16

using Operand = float;
using Operands = Floats;
static INLINE Floats MultiplyAdd(Floats sum, Floats a, Floats b) { return sum + a * b; }

#else

using Operand = uint32_t;
using Operands = Bits;

// `Pair` rounds two floats in each lane to bfloat16, and `MultiplyAdd` adds the dot product of two pairs to a float.
// Nothing else differs between CPUs with and without AVX512-BF16.
#if defined(__AVX512BF16__)

static INLINE Bits Pair(Floats low, Floats high) {
  const Bits lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const __m512i halves = (__m512i)_mm512_cvtne2ps_pbh((__m512)high, (__m512)low);  // all of `low`, then all of `high`
  return (Bits)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16), halves);
}

static INLINE Floats MultiplyAdd(Floats sum, Bits a, Bits b) {
  return (Floats)_mm512_dpbf16_ps((__m512)sum, (__m512bh)a, (__m512bh)b);
}

#else

// To nearest, ties to even, in the upper half. As in the instruction, NaNs stay NaNs and subnormals become 0.
static INLINE Bits Rounded(Floats value) {
  const Bits bits = (Bits)value, size = bits & 0x7fffffffu;
  const Bits nan = -((0x7f800000u - size) >> 31), subnormal = -((size - 0x00800000u) >> 31);
  const Bits nearest = (bits + 0x7fffu + (bits >> 16 & 1u)) & ~(subnormal >> 1);
  return ((nearest & ~nan) | ((bits | 0x00400000u) & nan)) & 0xffff0000u;
}

static INLINE Bits Pair(Floats low, Floats high) { return Rounded(low) >> 16 | Rounded(high); }

// The instruction's order: the upper pair first. It also flushes sums below 1e-38 to 0, which this does not.
static INLINE Floats MultiplyAdd(Floats sum, Bits a, Bits b) {
  sum += (Floats)(a & 0xffff0000u) * (Floats)(b & 0xffff0000u);
  return sum + (Floats)(a << 16) * (Floats)(b << 16);
}

#endif
#endif
