// Matrix products on blocks that fit the registers, and what is done with a block while it is still at hand.

#pragma once

#include "interface.h"

// A block is up to 6 rows of kBlock vectors: 24 sums with 32 registers, 12 with 16. A panel is a block's columns.
#if VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kBlock = 4;
#else
constexpr int kBlock = 2;
#endif
constexpr int kPanel = kBlock * kLanes;

// x where it is positive or NaN, else exp(x) - 1 = 2^n (exp(r) - 1) + 2^n - 1, with x = n ln 2 + r. Error below 2e-7.
INLINE Lanes Elu(Lanes x) {
  constexpr float kRound = 12582912.f + 127;  // adding it leaves n, with the exponent's bias, in the lowest bits
  const Lanes lowest = -20.f - Lanes{}, bounded = x > lowest ? x : lowest;
  const Lanes rounded = bounded * 1.44269504f + kRound, r = bounded - (rounded - kRound) * 0.693147181f;
  const Lanes power = (Lanes)((Words)rounded << 23);
  const Lanes tail = (r * 8.3125249e-3f + 4.1890113e-2f) * r + 1.6667114e-1f;
  const Lanes series = ((tail * r + 4.9999232e-1f) * r + 1.f) * r;
  return x < 0.f ? power * series + (power - 1.f) : x;
}

// Stores a value in the way that `mode` says.
template <int mode>
INLINE void Put(float* to, Lanes value) {
  const Lanes zero{};
  if constexpr (mode == kAdd) value += Load(to);
  if constexpr (mode == kRelu) value = value < zero ? zero : value;
  if constexpr (mode == kElu) value = Elu(value);
  if constexpr (mode == kThroughRelu) value = Load(to) <= zero ? zero : value;
  if constexpr (mode == kThroughElu) value += value * (Load(to) < zero ? Load(to) : zero);
  Store(to, value);
}

template <int value>
struct Constant {
  static constexpr int kValue = value;
};

// Calls `body` with the mode as a compile-time constant.
template <typename Body>
INLINE void WithMode(int mode, Body body) {
  switch (mode) {
    case kSet:
      return body(Constant<kSet>{});
    case kAdd:
      return body(Constant<kAdd>{});
    case kRelu:
      return body(Constant<kRelu>{});
    case kElu:
      return body(Constant<kElu>{});
    case kThroughRelu:
      return body(Constant<kThroughRelu>{});
    default:
      return body(Constant<kThroughElu>{});
  }
}

// The next tile's samples, which are far away in memory. Each block of a product asks for a few cache lines of them, so
// nothing waits when their turn comes.
struct Lookahead {
  struct {
    const float* values;  // null after the last
    Index width;
  } arrays[6];
  const Index* rows;  // or null for all in order
  Index next, end;

  void Prefetch() {
    for (Index floats = 0; floats < 100 && next < end; ++next) {
      const Index row = rows ? rows[next] : next;
      for (auto* array = arrays; array->values; floats += array++->width) {
        const float* values = array->values + row * array->width;
        for (Index k = 0; k < array->width - 1; k += 16) __builtin_prefetch(values + k);
        __builtin_prefetch(values + array->width - 1);
      }
    }
  }
};

// c = a b + bias. Element (i, k) of `a` is at i a_row + k a_step; (k, j) of `b` is at k b_row + j % kPanel in panel
// j / kPanel, and `c` is laid out like `b`. Rows are computed in twos and columns in vectors, so there must be room.
struct Product {
  const Operand* a;
  Index a_row, a_step;
  const Operand* b;
  Index b_row, b_panel;
  float* c;
  Index c_row, c_panel;
  Index rows, columns, depth;
  const float* bias;  // or null
  int mode;
  Lookahead* lookahead = nullptr;
};

template <int vectors>
NOINLINE void PutBlock(int mode, const Lanes* block, int rows, float* c, Index c_row) {
  WithMode(mode, [=](auto constant) {
#pragma GCC unroll 1
    for (int i = 0; i < rows; ++i) {
      UNROLL for (int j = 0; j < vectors; ++j) {
        Put<decltype(constant)::kValue>(c + i * c_row + j * kLanes, block[i * vectors + j]);
      }
    }
  });
}

// Each sum runs over k in order, so a row's result does not depend on the block that it falls in.
template <int rows, int vectors>
INLINE void MultiplyBlock(const Product& p, const Operand* a, const Operand* b, const float* bias, float* c) {
  const Index a_row = p.a_row, a_step = p.a_step, b_row = p.b_row, c_row = p.c_row;
  if (p.lookahead) p.lookahead->Prefetch();
  Lanes sums[rows * vectors];
  UNROLL for (int n = 0; n < rows * vectors; ++n) sums[n] = Load(bias + n % vectors * kLanes);
  UNROLL for (int i = 0; i < rows; ++i) __builtin_prefetch(c + i * c_row, 1);
  for (Index k = p.depth; k > 0; --k, a += a_step, b += b_row) {
    Operands right[vectors];
    UNROLL for (int j = 0; j < vectors; ++j) right[j] = Load<Operands>(b + j * kLanes);
    UNROLL for (int i = 0; i < rows; ++i) {
      const Operands left = a[i * a_row] - Operands{};
      UNROLL for (int j = 0; j < vectors; ++j) sums[i * vectors + j] =
          MultiplyAdd(sums[i * vectors + j], left, right[j]);
    }
  }
  Lanes block[rows * vectors];  // a copy, so that the sums themselves need no address and stay in registers
  UNROLL for (int n = 0; n < rows * vectors; ++n) block[n] = sums[n];
  PutBlock<vectors>(p.mode, block, rows, c, c_row);
}

template <int vectors>
NOINLINE void MultiplyColumns(const Product& p, Index column) {
  static const float kNoBias[kPanel] = {};
  const float* bias = p.bias ? p.bias + column : kNoBias;
  const Operand* b = p.b + column / kPanel * p.b_panel + column % kPanel;
  float* c = p.c + column / kPanel * p.c_panel + column % kPanel;
  const Index rows = RoundUp(p.rows, 2);
  Index i = 0;
  // Two rows alone cannot keep the multipliers busy, so the last 8 go as 4 and 4.
  for (; rows - i >= 6 && rows - i != 8; i += 6)
    MultiplyBlock<6, vectors>(p, p.a + i * p.a_row, b, bias, c + i * p.c_row);
  for (; rows - i >= 4; i += 4) MultiplyBlock<4, vectors>(p, p.a + i * p.a_row, b, bias, c + i * p.c_row);
  if (i < rows) MultiplyBlock<2, vectors>(p, p.a + i * p.a_row, b, bias, c + i * p.c_row);
}

// A panel of `b` stays in the first cache while all rows of `a` pass.
static void Multiply(const Product& p) {
  const Index columns = RoundUp(p.columns, kLanes);
  Index j = 0;
  for (; columns - j >= kPanel; j += kPanel) MultiplyColumns<kBlock>(p, j);
  for (; columns - j >= 2 * kLanes; j += 2 * kLanes) MultiplyColumns<2>(p, j);
  if (j < columns) MultiplyColumns<1>(p, j);
}
