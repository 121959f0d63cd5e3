// Vectors of floats, one robot to a lane. VECTOR_BYTES comes from the command line.
//
// The files of this folder are compiled as one, in the order that `_native.py` gives.

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 24")

constexpr int kLanes = VECTOR_BYTES / 4;
typedef float Lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int Ints __attribute__((vector_size(VECTOR_BYTES)));  // as a mask: -1 where true, 0 where false
typedef unsigned Words __attribute__((vector_size(VECTOR_BYTES)));

// Max and Min return `b` if either is NaN. Bit i of Bits is lane i of the mask.
#if VECTOR_BYTES == 64 && defined(__AVX512DQ__)
INLINE Lanes Max(Lanes a, Lanes b) { return _mm512_max_ps(a, b); }
INLINE Lanes Min(Lanes a, Lanes b) { return _mm512_min_ps(a, b); }
INLINE Lanes Sqrt(Lanes a) { return _mm512_sqrt_ps(a); }
INLINE unsigned Bits(Ints mask) { return _mm512_movepi32_mask((__m512i)mask); }
#elif VECTOR_BYTES == 32 && defined(__AVX__)
INLINE Lanes Max(Lanes a, Lanes b) { return _mm256_max_ps(a, b); }
INLINE Lanes Min(Lanes a, Lanes b) { return _mm256_min_ps(a, b); }
INLINE Lanes Sqrt(Lanes a) { return _mm256_sqrt_ps(a); }
INLINE unsigned Bits(Ints mask) { return _mm256_movemask_ps((__m256)mask); }
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
INLINE Lanes Max(Lanes a, Lanes b) { return _mm_max_ps(a, b); }
INLINE Lanes Min(Lanes a, Lanes b) { return _mm_min_ps(a, b); }
INLINE Lanes Sqrt(Lanes a) { return _mm_sqrt_ps(a); }
INLINE unsigned Bits(Ints mask) { return _mm_movemask_ps((__m128)mask); }
#else
INLINE Lanes Max(Lanes a, Lanes b) { return a > b ? a : b; }
INLINE Lanes Min(Lanes a, Lanes b) { return a < b ? a : b; }
#if VECTOR_BYTES == 16 && defined(__aarch64__)
INLINE Lanes Sqrt(Lanes a) { return (Lanes)vsqrtq_f32((float32x4_t)a); }
INLINE unsigned Bits(Ints mask) { return vaddvq_u32((uint32x4_t)(mask & Ints{1, 2, 4, 8})); }
#else
INLINE Lanes Sqrt(Lanes a) {
  for (int i = 0; i < kLanes; ++i) a[i] = __builtin_sqrtf(a[i]);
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
INLINE Lanes Splat(float x) { return x - Lanes{}; }
INLINE Lanes InverseSqrt(Lanes x) { return 1 / Sqrt(x); }
INLINE Lanes Abs(Lanes x) { return (Lanes)((Ints)x & 0x7fffffff); }
INLINE Lanes Where(Ints mask, Lanes x) { return (Lanes)((Ints)x & mask); }            // 0 elsewhere
INLINE Lanes Clip(Lanes x, Lanes low, Lanes high) { return Min(high, Max(low, x)); }  // passes a NaN on

INLINE Lanes Gather(const float* values, Ints indices) {
  Lanes result{};
  UNROLL for (int i = 0; i < kLanes; ++i) result[i] = values[indices[i]];
  return result;
}

// Series for half the angle, which needs no quadrants, then the double-angle formulas. The error is about 3e-7.
INLINE void SinCos(Lanes angle, Lanes& sine, Lanes& cosine) {
  constexpr float kRound = 0x1.8p23f;  // adding it leaves the nearest integer
  const Lanes turns = (angle * 0.15915494309f + kRound) - kRound;
  const Lanes x = (angle - turns * 6.28125f - turns * 1.9353071796e-3f) * 0.5f, square = x * x;
  constexpr float kSine[] = {-1 / 39916800.f, 1 / 362880.f, -1 / 5040.f, 1 / 120.f, -1 / 6.f, 1};
  constexpr float kCosine[] = {-1 / 3628800.f, 1 / 40320.f, -1 / 720.f, 1 / 24.f, -1 / 2.f, 1};
  Lanes s = Splat(1 / 6227020800.f), c = Splat(1 / 479001600.f);
  UNROLL for (int i = 0; i < 6; ++i) s = s * square + kSine[i], c = c * square + kCosine[i];
  s *= x;
  sine = (s + s) * c;
  cosine = (c - s) * (c + s);
}

// Loads memory a few cache lines at a time, amid other work. Between steps, the rest of the program has had the caches.
struct Prefetcher {
  const char* next = nullptr;
  int lines = 0;

  INLINE void Fetch() {
    for (int i = 0; i < lines; ++i) __builtin_prefetch(next + 64 * i, 1, 2);
    next += 64 * lines;
  }
};

// While one lives, this thread takes denormal numbers as 0: forces that decay would otherwise slow it many times.
class FlushDenormals {
 public:
#if defined(__SSE2__)
  FlushDenormals() : mode_(_mm_getcsr()) { _mm_setcsr(mode_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(mode_); }
#elif defined(__aarch64__)
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(mode_));
    asm volatile("msr fpcr, %0" : : "r"(mode_ | 1 << 24) : "memory");
  }
  ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(mode_) : "memory"); }
#endif

 private:
  unsigned long long mode_;
};
