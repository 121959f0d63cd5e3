// The steps that take a tile of samples through a network, forward and backward. plan.py lists them.
//
// A sample has one row of the tile, or two in a mirrored network. A row holds all of its activations side by side,
// each padded with zeros to whole vectors. But for the sparse products, a tile adds to each slot of the gradient once.

#include <cmath>

#include "product.h"
#include "sparse.h"

struct Tile {
  float* values;
  Index samples, sample_size;
  const Operand* matrices;
  const float* vectors;
  float* gradient;
  Operand* pairs;  // room for the operands of one product in bfloat16
  Lookahead* lookahead;
};

// The rows that a step works on.
struct Rows {
  Rows(const Step& step, const Tile& tile)
      : source(tile.values + step.source),
        target(tile.values + step.target),
        count(tile.samples * step.rows),
        stride(tile.sample_size / step.rows) {}
  float *const source, *const target;
  const Index count, stride;
};

#if BFLOAT16
// An odd number of cache lines, so that a column does not crowd into a few sets of the cache.
static Index PairStride(Index width) { return RoundUp(width, 16) | 16; }

// Pairs column k with column k + half, as plan.py pairs the weights' rows.
static void PairColumns(const float* from, const Rows& rows, Index half, Operand* to) {
  for (Index i = 0; i < rows.count; ++i, from += rows.stride, to += PairStride(half)) {
    for (Index k = 0; k < half; k += kLanes) Store(to + k, Pair(Load(from + k), Load(from + half + k)));
  }
}

// Pairs each even row with the next, or with zeros.
static void PairRows(const float* from, const Rows& rows, Index width, Operand* to) {
  for (Index i = 0; i < rows.count; i += 2, from += 2 * rows.stride, to += PairStride(width)) {
    for (Index k = 0; k < width; k += kLanes) {
      Store(to + k, Pair(Load(from + k), i + 1 < rows.count ? Load(from + rows.stride + k) : Lanes{}));
    }
  }
}
#endif

// target = source W + b. With the transposed weights, it also takes a gradient back through a layer.
static void Linear(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
#if BFLOAT16
  const Index depth = (step.inputs + 1) / 2, a_row = PairStride(depth);
  const Operand* a = tile.pairs;
  PairColumns(rows.source, rows, depth, tile.pairs);
#else
  const Index depth = step.inputs, a_row = rows.stride;
  const Operand* a = rows.source;
#endif
  Multiply({a, a_row, 1, tile.matrices + step.matrix, kPanel, depth * kPanel, rows.target, rows.stride, kPanel,
            rows.count, step.outputs, depth, step.vector < 0 ? nullptr : tile.vectors + step.vector, step.mode,
            tile.lookahead});
}

// dW += source' target, for a layer's input and the gradient by its output, in either order.
static void LinearGradient(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
#if BFLOAT16
  const Index depth = (rows.count + 1) / 2, a_step = PairStride(step.inputs), b_row = PairStride(step.outputs);
  Operand *a = tile.pairs, *b = a + depth * a_step;
  PairRows(rows.source, rows, step.inputs, a);
  PairRows(rows.target, rows, step.outputs, b);
#else
  const Index depth = rows.count, a_step = rows.stride, b_row = rows.stride;
  const Operand *a = rows.source, *b = rows.target;
#endif
  Multiply({a, 1, a_step, b, b_row, kPanel, tile.gradient + step.slot, kPanel, RoundUp(step.inputs, 2) * kPanel,
            step.inputs, step.outputs, depth, nullptr, kAdd, tile.lookahead});
}

// db += the sum of target's rows.
static void BiasGradient(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  for (Index j = 0; j < step.outputs; j += kLanes) {
    const float* column = rows.target + j;
    Lanes even{}, odd{};
    for (Index i = 0; i < rows.count; i += 2) {
      even += Load(column + i * rows.stride);
      if (i + 1 < rows.count) odd += Load(column + (i + 1) * rows.stride);
    }
    Put<kAdd>(tile.gradient + step.slot + j, even + odd);
  }
}

static void Copy(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  WithMode(step.mode, [rows, width = step.outputs](auto constant) {
    for (Index at = 0; at < rows.count * rows.stride; at += rows.stride) {
      for (Index j = at; j < at + width; j += kLanes) {
        Put<decltype(constant)::kValue>(rows.target + j, Load(rows.source + j));
      }
    }
  });
}

// A sample's rows (u, v) become (u + v, u - v): from even and odd parts to original and image, or the other way.
static void Butterfly(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  WithMode(step.mode, [rows, width = step.outputs](auto constant) {
    for (Index at = 0; at < rows.count * rows.stride; at += 2 * rows.stride) {
      for (Index j = at; j < at + width; j += kLanes) {
        const Lanes u = Load(rows.source + j), v = Load(rows.source + rows.stride + j);
        Put<decltype(constant)::kValue>(rows.target + j, u + v);
        Put<decltype(constant)::kValue>(rows.target + rows.stride + j, u - v);
      }
    }
  });
}

// LayerNorm. It keeps the standardised row, and after it the reciprocal of the deviation.
static void Norm(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  const Index width = RoundUp(step.outputs, kLanes), last = width - kLanes, end = rows.count * rows.stride;
  const float *gain = tile.vectors + step.vector, *bias = gain + width, share = 1.f / step.outputs;
  float* const kept = tile.values + step.kept;
  Lanes real;  // 0 in the last vector's padding
  for (int lane = 0; lane < kLanes; ++lane) real[lane] = last + lane < step.outputs;
  // Three short loops over the rows, because the processor can then overlap the rows' long chains of dependence.
  for (Index at = 0; at < end; at += rows.stride) {
    Lanes sum{};
    for (Index j = 0; j < width; j += kLanes) sum += Load(rows.source + at + j);
    kept[at + width + 1] = Sum(sum) * share;
  }
  for (Index at = 0; at < end; at += rows.stride) {
    const float mean = kept[at + width + 1];
    Lanes centred = (Load(rows.source + at + last) - mean) * real, squares = centred * centred;
    for (Index j = 0; j < last; j += kLanes) {
      centred = Load(rows.source + at + j) - mean;
      squares += centred * centred;
    }
    kept[at + width] = 1.f / std::sqrt(Sum(squares) * share + 1e-5f);
  }
  for (Index at = 0; at < end; at += rows.stride) {
    const float scale = kept[at + width], mean = kept[at + width + 1];
    for (Index j = 0; j < width; j += kLanes) {
      const Lanes unit = (Load(rows.source + at + j) - mean) * scale;
      Store(kept + at + j, unit);
      Store(rows.target + at + j, unit * Load(gain + j) + Load(bias + j));
    }
  }
}

// From the gradient by LayerNorm's output, in source, to those by its gain and bias, and by its input, in target.
static void NormGradient(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  const Index width = RoundUp(step.outputs, kLanes), end = rows.count * rows.stride;
  const float *gain = tile.vectors + step.vector, share = 1.f / step.outputs;
  float *const kept = tile.values + step.kept, *const by_gain = tile.gradient + step.slot;
  const bool add = step.mode == kAdd;
  for (Index j = 0; j < width; j += kLanes) {
    Lanes moments{}, slopes{};
    for (Index at = j; at < end; at += rows.stride) {
      moments += Load(rows.source + at) * Load(kept + at);
      slopes += Load(rows.source + at);
    }
    Put<kAdd>(by_gain + j, moments);
    Put<kAdd>(by_gain + width + j, slopes);
  }
  for (Index at = 0; at < end; at += rows.stride) {
    Lanes sum{}, along{};
    for (Index j = 0; j < width; j += kLanes) {
      const Lanes slope = Load(rows.source + at + j), moment = slope * Load(kept + at + j);
      sum += slope * Load(gain + j);
      along += moment * Load(gain + j);
    }
    kept[at + width + 1] = Sum(sum) * share;
    kept[at + width + 2] = Sum(along) * share;
  }
  for (Index at = 0; at < end; at += rows.stride) {
    const float scale = kept[at + width], mean = kept[at + width + 1], along = kept[at + width + 2];
    for (Index j = 0; j < width; j += kLanes) {
      const Lanes slope = (Load(rows.source + at + j) * Load(gain + j) - mean - Load(kept + at + j) * along) * scale;
      Store(rows.target + at + j, add ? slope + Load(rows.target + at + j) : slope);
    }
  }
}

#if SPARSE
// `Linear` for a source with many zeros, in mode kSet or kAdd. The weights' panels are strips.
static void SparseLinear(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  for (Index at = 0; at < rows.count * rows.stride; at += rows.stride) {
    for (Index j = 0; j < step.outputs; j += kLanes) {
      const Lanes bias = step.vector < 0 ? Lanes{} : Load(tile.vectors + step.vector + j);
      Store(rows.target + at + j, step.mode == kAdd ? Load(rows.target + at + j) + bias : bias);
    }
  }
  for (Index j = 0; j < step.outputs; j += kStrip) {
    const float* weights = tile.matrices + step.matrix + j * step.inputs;
    AddSparseProduct(rows.source, weights, rows.target + j, rows.count, step.inputs, rows.stride);
  }
}

// `LinearGradient` for a source with many zeros.
static void SparseGradient(const Step& step, const Tile& tile) {
  const Rows rows(step, tile);
  for (Index j = 0; j < step.outputs; j += kStrip) {
    float* gradient = tile.gradient + step.slot + j * step.inputs;
    AddSparseTransposed(rows.source, rows.target + j, gradient, rows.count, step.inputs, rows.stride);
  }
}
#endif

static void Run(const Step& step, const Tile& tile) {
  static constexpr void (*kOperations[])(const Step&, const Tile&) = {
      Linear,       LinearGradient, BiasGradient, Copy, Butterfly, Norm, NormGradient,
#if SPARSE
      SparseLinear, SparseGradient,
#endif
  };
  kOperations[step.operation](step, tile);
}
