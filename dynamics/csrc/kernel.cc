// The frame around each generated program, which `_emit_cpp.py` writes into generated.h.
//
// A kernel works on blocks of kLanes rows, one row to a SIMD lane. A short block is padded and runs the same code, so
// a row's result does not depend on where it is.

#include "pool.h"
#include "simd.h"

constexpr int kPiece = 16 / sizeof(Real);

// Shuffles of two vectors: interleave the low or high half of each 16-byte piece; take every other piece.
constexpr int ZipLow(int i) { return i - i % kPiece + i % kPiece / 2 + i % 2 * kLanes; }
constexpr int ZipHigh(int i) { return ZipLow(i) + kPiece / 2; }
constexpr int EvenPieces(int i) { return 2 * i - i % kPiece; }
constexpr int OddPieces(int i) { return EvenPieces(i) + kPiece; }

// Lane i of the result is lane Pattern(i) of `a` and `b` laid end to end. The recursion lists the lanes.
template <int (*Pattern)(int), int... kIndices, class Vector>
INLINE Vector Shuffle(Vector a, Vector b) {
  if constexpr (sizeof...(kIndices) < kLanes) {
    return Shuffle<Pattern, kIndices..., Pattern(sizeof...(kIndices))>(a, b);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(a, b, kIndices...);
#else
    return __builtin_shuffle(a, b, Ints{kIndices...});
#endif
  }
}

// Sine and cosine to about one rounding: reduction by quarter turns in three exact steps, then Taylor series.
// `slots` holds `count` triples of angle, sine and cosine.
NOINLINE void sin_cos(Lanes* slots, int count) {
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

  constexpr int kToSign = 8 * sizeof(Real) - 2;

  Lanes largest{};
  for (Lanes* triple = slots; triple < slots + 3 * count; triple += 3) {
    const Lanes x = triple[0], rounded = x * Real(0.63661977236758134308) + kRound, turns = rounded - kRound;
    const Lanes r = x - turns * kHigh - turns * kMiddle - turns * kLow, square = r * r;
    Lanes s = Splat(kSine[kTerms - 1]), c = Splat(kCosine[kTerms - 1]);
    UNROLL for (int i = kTerms - 2; i >= 0; --i) {
      s = s * square + Real(kSine[i]);
      c = c * square + Real(kCosine[i]);
    }
    s = s * (square * r) + r;
    c = c * square + Real(1);
    const Ints quadrant = (Ints)rounded, swap = ((Ints)s ^ (Ints)c) & -(quadrant & 1);
    triple[1] = (Lanes)((Ints)s ^ swap ^ ((quadrant & 2) << kToSign));
    triple[2] = (Lanes)((Ints)c ^ swap ^ (((quadrant + 1) & 2) << kToSign));
    largest = x * x > largest ? x * x : largest;
  }

  Ints far = largest > kReach * kReach;
  UNROLL for (int i = 1; i < kPiece; i *= 2) far = Shuffle<ZipLow>(far, far) | Shuffle<ZipHigh>(far, far);
  UNROLL for (int i = kPiece; i < kLanes; i *= 2) far = Shuffle<EvenPieces>(far, far) | Shuffle<OddPieces>(far, far);
  if (__builtin_expect(!far[0], 1)) return;
  for (Lanes* triple = slots; triple < slots + 3 * count; triple += 3) {
    for (int i = 0; i < kLanes; ++i) {
      const Real x = triple[0][i];
      if (x * x > kReach * kReach) triple[1][i] = __builtin_sin(x), triple[2][i] = __builtin_cos(x);
    }
  }
}

// CPUs shuffle fastest within each 16-byte piece of a vector, or by whole pieces, so a transpose is one of each.
INLINE void transpose_within_pieces(Lanes* tile) {
  UNROLL for (int step = 1; step < kPiece; step *= 2) {
    Lanes next[kPiece];
    UNROLL for (int i = 0; i < kPiece / 2; ++i) {
      next[2 * i] = Shuffle<ZipLow>(tile[i], tile[i + kPiece / 2]);
      next[2 * i + 1] = Shuffle<ZipHigh>(tile[i], tile[i + kPiece / 2]);
    }
    UNROLL for (int i = 0; i < kPiece; ++i) tile[i] = next[i];
  }
}

INLINE void transpose(Lanes (&tile)[kLanes]) {
  UNROLL for (int i = 0; i < kLanes; i += kPiece) transpose_within_pieces(tile + i);
  UNROLL for (int step = kPiece; step < kLanes; step *= 2) {
    Lanes next[kLanes];
    UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      const int a = 2 * i - i % kPiece, b = a + kPiece;
      next[i] = Shuffle<EvenPieces>(tile[a], tile[b]);
      next[i + kLanes / 2] = Shuffle<OddPieces>(tile[a], tile[b]);
    }
    UNROLL for (int i = 0; i < kLanes; ++i) tile[i] = next[i];
  }
}

// Whether the `left` rows that remain have room for whole tiles, which overhang a row that is narrower than they are.
INLINE bool tiles_fit(Index left, int width) {
  return (left - kLanes) * width >= (width < kLanes ? kLanes - width : 0);
}

// The kLanes columns of a block from `first` on go to slots[first] and after, even past the end of a narrow row.
NOINLINE void load(const Real* rows, Index left, int width, int first, Lanes* slots) {
  if (!tiles_fit(left, width)) {
    for (int j = first; j < first + kLanes && j < width; ++j) {
      slots[j] = Splat(rows[j]);
      for (int i = 1; i < kLanes && i < left; ++i) slots[j][i] = rows[i * width + j];
    }
    return;
  }
  Lanes tile[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) __builtin_memcpy(&tile[i], rows + i * width + first, sizeof(Lanes));
  transpose(tile);
  UNROLL for (int i = 0; i < kLanes; ++i) slots[first + i] = tile[i];
}

// Column j of a block comes from slots[source[j]]; `source` has at least kLanes entries.
// Tiles begin at the `count` `starts`, and what they leave out is zero, as most of a Jacobian is.
// A row narrower than a tile spills into the next ones, which this thread writes afterwards.
NOINLINE void store(Real* rows, Index left, int width, const Lanes* slots, const int* source, const int* starts,
                    int count) {
  if (!tiles_fit(left, width)) {
    for (int i = 0; i < kLanes && i < left; ++i) {
      for (int j = 0; j < width; ++j) rows[i * width + j] = slots[source[j]][i];
    }
    return;
  }
  if (count * kLanes < width) __builtin_memset(rows, 0, width * sizeof(Lanes));
  for (int k = 0; k < count; ++k) {
    const int j = starts[k];
    Lanes tile[kLanes];
    UNROLL for (int i = 0; i < kLanes; ++i) tile[i] = slots[source[j + i]];
    transpose(tile);
    UNROLL for (int i = 0; i < kLanes; ++i) __builtin_memcpy(rows + i * width + j, &tile[i], sizeof(Lanes));
  }
}

// It defines kSlots, kCost, `prepare`, which fills the slots that hold constants, and `evaluate`, for one block.
#include "generated.h"

// `arrays` holds the inputs, then the outputs, all contiguous. Returns 0, or 1 if memory ran out.
EXPORT int run(Real* const* arrays, Index rows, const Team& team) {
  constexpr int kGrain = (16000 / kCost / 32 + 1) * 32;  // rows that take some microseconds
  return ParallelFor(team, rows, kGrain, [=](Index begin, Index end) {
    Lanes* slots = (Lanes*)Scratch(kSlots * sizeof(Lanes));
    if (!slots) return 1;
    prepare(slots);
    for (Index row = begin; row < end; row += kLanes) evaluate(arrays, row, end - row, slots);
    return 0;
  });
}

// Roughly the vector instructions of one block, divided by its rows.
EXPORT int cost() { return kCost; }
