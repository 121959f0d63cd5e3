// SIMD vectors of VECTOR_BYTES bytes, for AVX-512, AVX2, SSE2, NEON and any other CPU.
//
// `Real` is float, unless REAL names a type. A generated kernel sets it, and so gets the portable forms: parsing the
// header of intrinsics takes longer than compiling a small kernel.

#pragma once

#ifdef REAL
typedef REAL Real;
#else
typedef float Real;
#if defined(__SSE2__)
#define SIMD_X86 VECTOR_BYTES
#include <immintrin.h>
#elif defined(__aarch64__)
#define SIMD_NEON VECTOR_BYTES
#include <arm_neon.h>
#endif
#endif

#define INLINE inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 24")

constexpr int kLanes = VECTOR_BYTES / sizeof(Real);
typedef Real Lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef decltype(Lanes{} < Lanes{}) Ints;  // as a mask: -1 where true, 0 where false
typedef unsigned Words __attribute__((vector_size(VECTOR_BYTES)));

// Through `memcpy`, GCC would take some vectors by way of the stack.
typedef Real Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(Real)), may_alias));

template <typename Vector = Lanes>
INLINE Vector Load(const void* from) {
  return (Vector) * (const Unaligned*)from;
}

template <typename Vector>
INLINE void Store(void* to, Vector value) {
  *(Unaligned*)to = (Lanes)value;
}

// Max and Min return `b` if either is NaN. Bit i of Bits is lane i of the mask.
#if SIMD_X86 == 64 && defined(__AVX512DQ__)
INLINE Lanes Max(Lanes a, Lanes b) { return _mm512_max_ps(a, b); }
INLINE Lanes Min(Lanes a, Lanes b) { return _mm512_min_ps(a, b); }
INLINE Lanes Sqrt(Lanes a) { return _mm512_sqrt_ps(a); }
INLINE unsigned Bits(Ints mask) { return _mm512_movepi32_mask((__m512i)mask); }
#elif SIMD_X86 == 32 && defined(__AVX__)
INLINE Lanes Max(Lanes a, Lanes b) { return _mm256_max_ps(a, b); }
INLINE Lanes Min(Lanes a, Lanes b) { return _mm256_min_ps(a, b); }
INLINE Lanes Sqrt(Lanes a) { return _mm256_sqrt_ps(a); }
INLINE unsigned Bits(Ints mask) { return _mm256_movemask_ps((__m256)mask); }
#elif SIMD_X86 == 16
INLINE Lanes Max(Lanes a, Lanes b) { return _mm_max_ps(a, b); }
INLINE Lanes Min(Lanes a, Lanes b) { return _mm_min_ps(a, b); }
INLINE Lanes Sqrt(Lanes a) { return _mm_sqrt_ps(a); }
INLINE unsigned Bits(Ints mask) { return _mm_movemask_ps((__m128)mask); }
#else
INLINE Lanes Max(Lanes a, Lanes b) { return a > b ? a : b; }
INLINE Lanes Min(Lanes a, Lanes b) { return a < b ? a : b; }
#if SIMD_NEON == 16
INLINE Lanes Sqrt(Lanes a) { return (Lanes)vsqrtq_f32((float32x4_t)a); }
INLINE unsigned Bits(Ints mask) { return vaddvq_u32((uint32x4_t)(mask & Ints{1, 2, 4, 8})); }
#else
INLINE Lanes Sqrt(Lanes a) {
  for (int i = 0; i < kLanes; ++i) a[i] = __builtin_sqrt(a[i]);
  return a;
}
INLINE unsigned Bits(Ints mask) {
  unsigned bits = 0;
  for (int i = 0; i < kLanes; ++i) bits |= mask[i] & 1 << i;
  return bits;
}
#endif
#endif

INLINE bool Any(Ints mask) { return Bits(mask) != 0; }
INLINE Lanes Splat(Real x) { return x - Lanes{}; }
INLINE Lanes InverseSqrt(Lanes x) { return 1 / Sqrt(x); }
INLINE Lanes Abs(Lanes x) { return (Lanes)((Ints)x & ~(Ints)Splat(-0.0)); }
INLINE Lanes Where(Ints mask, Lanes x) { return (Lanes)((Ints)x & mask); }            // 0 elsewhere
INLINE Lanes Clip(Lanes x, Lanes low, Lanes high) { return Min(high, Max(low, x)); }  // passes a NaN on

INLINE Lanes Gather(const Real* values, Ints indices) {
  Lanes result{};
  UNROLL for (int i = 0; i < kLanes; ++i) result[i] = values[indices[i]];
  return result;
}

#ifndef REAL

// Of all lanes, in a fixed order.
INLINE float Sum(Lanes value) {
  typedef float Four __attribute__((vector_size(16)));
  Four parts[kLanes / 4];
  __builtin_memcpy(parts, &value, sizeof value);
  for (int i = 1; i < kLanes / 4; ++i) parts[0] += parts[i];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

INLINE Lanes MultiplyAdd(Lanes sum, Lanes a, Lanes b) { return sum + a * b; }

// `Pair` rounds two floats in each lane to bfloat16, and `MultiplyAdd` adds the dot product of two pairs to a float.
// Nothing else differs between CPUs with and without AVX512-BF16.
#if SIMD_X86 == 64 && defined(__AVX512BF16__)

INLINE Words Pair(Lanes low, Lanes high) {
  const Words lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const __m512i halves = (__m512i)_mm512_cvtne2ps_pbh((__m512)high, (__m512)low);  // all of `low`, then all of `high`
  return (Words)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16), halves);
}

INLINE Lanes MultiplyAdd(Lanes sum, Words a, Words b) {
  return (Lanes)_mm512_dpbf16_ps((__m512)sum, (__m512bh)a, (__m512bh)b);
}

#else

// To nearest, ties to even, in the upper half. As in the instruction, NaNs stay NaNs and subnormals become 0.
INLINE Words Rounded(Lanes value) {
  const Words bits = (Words)value, size = bits & 0x7fffffffu;
  const Words nan = -((0x7f800000u - size) >> 31), subnormal = -((size - 0x00800000u) >> 31);
  const Words nearest = (bits + 0x7fffu + (bits >> 16 & 1u)) & ~(subnormal >> 1);
  return ((nearest & ~nan) | ((bits | 0x00400000u) & nan)) & 0xffff0000u;
}

INLINE Words Pair(Lanes low, Lanes high) { return Rounded(low) >> 16 | Rounded(high); }

// The instruction's order: the upper pair first. It also flushes sums below 1e-38 to 0, which this does not.
INLINE Lanes MultiplyAdd(Lanes sum, Words a, Words b) {
  sum += (Lanes)(a & 0xffff0000u) * (Lanes)(b & 0xffff0000u);
  return sum + (Lanes)(a << 16) * (Lanes)(b << 16);
}

#endif
#endif  // REAL

// While one lives, this thread takes denormal numbers as 0: forces that decay would otherwise slow it many times.
class FlushDenormals {
 public:
#if SIMD_X86
  FlushDenormals() : mode_(_mm_getcsr()) { _mm_setcsr(mode_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(mode_); }
#elif SIMD_NEON
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(mode_));
    asm volatile("msr fpcr, %0" : : "r"(mode_ | 1 << 24) : "memory");
  }
  ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(mode_) : "memory"); }
#endif

 private:
  unsigned long long mode_;
};
