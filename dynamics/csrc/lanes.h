// What every generated kernel starts with. `Real` and `kLanes` are defined before it.
//
// A kernel works on blocks of kLanes rows, one row to a SIMD lane. A short block is padded and runs the same code, so
// a row's result does not depend on where it is. No header is included: parsing one takes longer than a small kernel.

typedef long long Index;
typedef Real Lanes __attribute__((vector_size(sizeof(Real) * kLanes)));
typedef decltype(Lanes{} < Lanes{}) Mask;

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 16")

INLINE Lanes splat(Real x) { return x - Lanes{}; }

// Sine and cosine to about one rounding: reduction by quarter turns in three exact steps, then Taylor series.
NOINLINE void sin_cos(const Lanes* angle, Lanes* sine, Lanes* cosine) {
  constexpr bool kSingle = sizeof(Real) == 4;
  constexpr Real kRound = kSingle ? 0x1.8p23 : 0x1.8p52;  // adding it leaves the nearest integer in the low bits
  constexpr Real kHigh = kSingle ? 0x1.92p0 : 0x1.921fb544p0;
  constexpr Real kMiddle = kSingle ? 0x1.fb4p-12 : 0x1.0b4611a6p-34;
  constexpr Real kLow = kSingle ? 0x1.4442d2p-24 : 0x1.3198a2e037073p-69;
  constexpr Real kReach = kSingle ? 8e3 : 1e6;  // below it, the products with kHigh and kMiddle are exact
  constexpr double kSine[] = {-1 / 6.,        1 / 120.,        -1 / 5040.,          1 / 362880.,
                              -1 / 39916800., 1 / 6227020800., -1 / 1307674368000., 1 / 355687428096000.};
  constexpr double kCosine[] = {-1 / 2.,       1 / 24.,        -1 / 720.,         1 / 40320.,
                                -1 / 3628800., 1 / 479001600., -1 / 87178291200., 1 / 20922789888000.};
  constexpr int kTerms = kSingle ? 5 : 8;

  const Lanes x = *angle, rounded = x * Real(0.63661977236758134308) + kRound, turns = rounded - kRound;
  const Lanes r = x - turns * kHigh - turns * kMiddle - turns * kLow, square = r * r;
  Lanes s = splat(kSine[kTerms - 1]), c = splat(kCosine[kTerms - 1]);
  UNROLL for (int i = kTerms - 2; i >= 0; --i) {
    s = s * square + Real(kSine[i]);
    c = c * square + Real(kCosine[i]);
  }
  s = s * (square * r) + r;
  c = c * square + Real(1);
  const Mask quadrant = (Mask)rounded, swap = ((Mask)s ^ (Mask)c) & -(quadrant & 1);
  constexpr int kToSign = 8 * sizeof(Real) - 2;
  *sine = (Lanes)((Mask)s ^ swap ^ ((quadrant & 2) << kToSign));
  *cosine = (Lanes)((Mask)c ^ swap ^ (((quadrant + 1) & 2) << kToSign));

  Mask far = x * x > kReach * kReach;
  UNROLL for (int i = 1; i < kLanes; i *= 2) far = ZIP_LOW(far, far) | ZIP_HIGH(far, far);
  if (__builtin_expect(far[0], 0)) {
    for (int i = 0; i < kLanes; ++i) {
      if (x[i] * x[i] > kReach * kReach) (*sine)[i] = __builtin_sin(x[i]), (*cosine)[i] = __builtin_cos(x[i]);
    }
  }
}

INLINE void transpose(Lanes (&tile)[kLanes]) {
  UNROLL for (int step = 1; step < kLanes; step *= 2) {
    Lanes next[kLanes];
    UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = ZIP_LOW(tile[i], tile[i + kLanes / 2]);
      next[2 * i + 1] = ZIP_HIGH(tile[i], tile[i + kLanes / 2]);
    }
    UNROLL for (int i = 0; i < kLanes; ++i) tile[i] = next[i];
  }
}

// Column j of a block goes to slots[j]. `left` rows remain in the array from `rows` on.
// Whole tiles are read, so up to kLanes - 1 slots after the last column are overwritten.
NOINLINE void load(const Real* rows, Index left, int width, Lanes* slots) {
  if (left < kLanes || (left - kLanes) * width < (width < kLanes ? kLanes - width : 0)) {
    for (int i = 0; i < kLanes; ++i) {
      const Real* row = rows + (i < left ? i : left - 1) * width;
      for (int j = 0; j < width; ++j) slots[j][i] = row[j];
    }
    return;
  }
  for (int next = 0; next < width; next += kLanes) {
    const int j = next && next + kLanes > width ? width - kLanes : next;
    Lanes tile[kLanes];
    UNROLL for (int i = 0; i < kLanes; ++i) __builtin_memcpy(&tile[i], rows + i * width + j, sizeof(Lanes));
    transpose(tile);
    UNROLL for (int i = 0; i < kLanes; ++i) slots[j + i] = tile[i];
  }
}

// Column j of a block comes from slots[source[j]]; `source` has at least kLanes entries.
// A row narrower than a tile spills into the next ones, which this thread writes afterwards.
NOINLINE void store(Real* rows, Index left, int width, const Lanes* slots, const int* source) {
  if (left < kLanes || (left - kLanes) * width < (width < kLanes ? kLanes - width : 0)) {
    for (int i = 0; i < kLanes && i < left; ++i) {
      for (int j = 0; j < width; ++j) rows[i * width + j] = slots[source[j]][i];
    }
    return;
  }
  for (int next = 0; next < width; next += kLanes) {
    const int j = next && next + kLanes > width ? width - kLanes : next;
    Lanes tile[kLanes];
    UNROLL for (int i = 0; i < kLanes; ++i) tile[i] = slots[source[j + i]];
    transpose(tile);
    UNROLL for (int i = 0; i < kLanes; ++i) __builtin_memcpy(rows + i * width + j, &tile[i], sizeof(Lanes));
  }
}

// Generated: fill the slots that hold constants, and evaluate the block that starts at `row`.
static void prepare(Lanes* slots);
static void evaluate(Real* const* arrays, Index row, Index left, Lanes* slots);

// `arrays` holds the inputs, then the outputs, all contiguous. Returns 0, or 1 if memory ran out.
extern "C" EXPORT int run(Real* const* arrays, Index begin, Index end) {
  void* memory = __builtin_malloc((kSlots + 1) * sizeof(Lanes));
  if (!memory) return 1;
  Lanes* slots = (Lanes*)(((__UINTPTR_TYPE__)memory + sizeof(Lanes) - 1) & -sizeof(Lanes));
  prepare(slots);
  for (Index row = begin; row < end; row += kLanes) evaluate(arrays, row, end - row, slots);
  __builtin_free(memory);
  return 0;
}

// Roughly the vector instructions of one block, divided by its rows.
extern "C" EXPORT int cost() { return kCost; }
