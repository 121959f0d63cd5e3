// A step of Adam, or of Muon with Adam. optim.py has the equations, in torch.

#pragma once

#include <algorithm>
#include <cmath>

#include "product.h"
#include "transpose.h"

// Operands from a (rows, width) matrix. In bfloat16, row k is paired with row k + rows / 2.
static const Operand* AsOperands(const float* from, Index rows, Index width, Operand* room) {
#if BFLOAT16
  const Index half = rows * width / 2;
  for (Index k = 0; k < half; k += kLanes) Store(room + k, Pair(Load(from + k), Load(from + half + k)));
  return room;
#else
  return from;
#endif
}

// Copies a (rows, columns) matrix, or writes its transpose. The strides are those of rows.
static void CopyMatrix(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns,
                       bool transposed) {
  if (!transposed) {
    for (Index i = 0; i < rows; ++i) std::copy_n(from + i * from_stride, columns, to + i * to_stride);
    return;
  }
  // Both sides are at least a vector long, and the last squares overlap their neighbours.
  for (Index row = 0; row < rows; row += kLanes) {
    for (Index column = 0; column < columns; column += kLanes) {
      const Index i = std::min(row, rows - kLanes), j = std::min(column, columns - kLanes);
      Lanes square[kLanes];
      UNROLL for (int k = 0; k < kLanes; ++k) square[k] = Load(from + (i + k) * from_stride + j);
      Transpose(square);
      UNROLL for (int k = 0; k < kLanes; ++k) Store(to + (j + k) * to_stride + i, square[k]);
    }
  }
}

static float SumOfSquares(const float* values, Index count) {
  Lanes sums[2] = {};
  Index k = 0;
  for (; k + 2 * kLanes <= count; k += 2 * kLanes) {
    UNROLL for (int j = 0; j < 2; ++j) sums[j] += Load(values + k + j * kLanes) * Load(values + k + j * kLanes);
  }
  float sum = Sum(sums[0] + sums[1]);
  for (; k < count; ++k) sum += values[k] * values[k];
  return sum;
}

// In pieces of rows, each of which is worth waking a thread for.
static void MultiplyTogether(const Product& p, const Team& team) {
  ParallelFor(team, p.rows, RoundUp(1 + (1 << 20) / (p.columns * p.depth), 12), [&](Index begin, Index end) {
    Product part = p;
    part.a += begin * p.a_row, part.c += begin * p.c_row, part.rows = end - begin;
    Multiply(part);
    return 0;
  });
}

// Five Newton-Schulz steps X = X (a + b G + c G G), with G = X' X, on a tall X. In place. Returns 1 if memory ran out.
static int Orthogonalize(float* values, const Part& part, const Team& team) {
  const bool wide = part.rows < part.columns;
  const Index rows = std::max(part.rows, part.columns), columns = std::min(part.rows, part.columns);
  const Index n = RoundUp(rows, 2), m = RoundUp(columns, 2 * kLanes), pair = 1 + BFLOAT16;  // padded with zeros
  float* const x = (float*)Scratch(4 * (3 * n * m + 3 * m * m));
  if (!x) return 1;
  float *now = x, *next = x + n * m, *const gram = next + n * m, *const factor = gram + m * m;
  Operand *const tall = (Operand*)(factor + m * m), *const square = tall + n * m;

  std::fill_n(x, n * m, 0.f);
  CopyMatrix(values, part.columns, x, m, part.rows, part.columns, wide);
  const float scale = 1 / std::max(std::sqrt(SumOfSquares(x, n * m)), 1e-7f);
  for (Index k = 0; k < n * m; ++k) x[k] *= scale;

  for (int step = 0; step < 5; ++step, std::swap(now, next)) {
    const Operand* a = AsOperands(now, n, m, tall);
    MultiplyTogether({a, 1, m, a, m, kPanel, gram, m, kPanel, m, m, n / pair, nullptr, kSet}, team);
    const Operand* g = AsOperands(gram, m, m, square);
    MultiplyTogether({g, 1, m, g, m, kPanel, factor, m, kPanel, m, m, m / pair, nullptr, kSet}, team);
    for (Index k = 0; k < m * m; ++k) factor[k] = 2.0315f * factor[k] - 4.775f * gram[k];
    for (Index k = 0; k < m; ++k) factor[k * m + k] += 3.4445f;
    for (Index i = 0; BFLOAT16 && i < n; ++i) AsOperands(now + i * m, 2, m / 2, tall + i * m / 2);  // pairs of columns
    const Operand* f = AsOperands(factor, m, m, square);
    MultiplyTogether({a, m / pair, 1, f, m, kPanel, next, m, kPanel, n, m, m / pair, nullptr, kSet}, team);
  }
  CopyMatrix(now, m, values, part.columns, rows, columns, wide);
  return 0;
}

// `shrink` is the factor that clips the gradient. Muon's step overwrites its part of the gradient.
static int StepPart(const Descent& d, const Part& part, float shrink, const Team& team) {
  float* __restrict weights = d.weights + part.start, * __restrict gradient = d.gradient + part.start;
  float* __restrict mean = d.mean + part.start, * __restrict square = d.square + part.start;
  const Index count = part.rows * part.columns;
  if (part.rows == 1) {
    const float rate = d.rate / (1 - std::pow(0.9, d.steps)), unbias = 1 / std::sqrt(1 - std::pow(0.999, d.steps));
    for (Index k = 0; k < count; ++k) {
      const float slope = shrink * gradient[k];
      mean[k] += 0.1f * (slope - mean[k]);
      square[k] += 0.001f * (slope * slope - square[k]);
      weights[k] -= rate * mean[k] / (std::sqrt(square[k]) * unbias + 1e-8f);
    }
    return 0;
  }
  for (Index k = 0; k < count; ++k) {
    const float slope = shrink * gradient[k];
    mean[k] += 0.1f * (slope - mean[k]);
    gradient[k] = slope + 0.9f * (mean[k] - slope);
  }
  if (Orthogonalize(gradient, part, team)) return 1;
  const float rate = d.rate * 0.2f * std::sqrt(float(std::max(part.rows, part.columns)));
  for (Index k = 0; k < count; ++k) weights[k] -= rate * gradient[k];
  return 0;
}
