// What Python hands to the library. `native.declarations` reads this file, so keep to plain members.

#pragma once

#include "pool.h"
#include "simd.h"

// An operand of a matrix product: a float, or with BFLOAT16 a pair of bfloat16.
#if BFLOAT16
using Operand = unsigned;
using Operands = Words;
#else
using Operand = float;
using Operands = Lanes;
#endif

constexpr Index RoundUp(Index count, Index multiple) { return (count + multiple - 1) / multiple * multiple; }

// How a result meets the value that it overwrites. A gradient overwrites the activation that it goes through.
enum Mode { kSet, kAdd, kRelu, kElu, kThroughRelu, kThroughElu };

// What a step does, in the order of `Run`'s table.
enum Operation {
  kLinear,
  kLinearGradient,
  kBiasGradient,
  kCopy,
  kButterfly,
  kNorm,
  kNormGradient,
  kSparseLinear,
  kSparseGradient
};

struct Step {
  int operation, mode;
  int source, target;   // places in a sample
  int inputs, outputs;  // widths at those places
  int rows;             // of each sample
  int matrix, vector;   // places among the packed weights; -1 for none
  int slot;             // place in the packed gradient
  int kept;             // place of what LayerNorm keeps for its gradient
};

// What a call returns.
enum Status { kDone, kOutOfMemory, kRefused };

// What becomes of a network's outputs.
enum Goal { kInfer, kSquaredError, kSmoothL1, kSurrogate };

// The first places of a packed gradient. The gradient of each log-std follows from the last on.
enum Slot { kZeroSlot, kLossSlot, kDivergenceSlot, kClippedSlot, kLogStdSlot };

// Arrays have a row for each row of the observations.
struct Objective {
  int goal;
  float clip, entropy;
  float *outputs, *actions;  // kInfer writes outputs, and outputs + noise to actions, unless that is null
  const float* noise;
  const float* targets;  // of a regression; for kSurrogate, the actions that were taken
  const float *old_means, *old_log_probs, *advantages, *log_std, *old_log_std;
};

// a x[i] + b x[j]: a packed weight from the parameters, or a parameter's gradient from the packed one.
struct Blend {
  int i, j;
  float a, b;
};

// A cache line of blends, from `place` on. They are a x[i], a x[i + stride], ... If `stride` is negative, they are the
// table's pattern number ~stride, whose indices count from i.
struct Line {
  int place, i, stride;
  float a;
};

// The blends that give `size` values. If they are `paired` bfloat16, each line is followed by that of its upper halves.
struct Table {
  const Line* lines;
  const Blend* patterns;
  Index size;
  int paired;
};

// x[i] + sign x[j]: a coordinate of the even or the odd part of a vector under a reflection.
struct Fold {
  int i, j;
  float sign;
};

// A network's inputs or outputs. In a mirrored network the tile holds their even part, and a row further the odd one.
// Both lists of folds begin with the same `pairs`, of opposite signs; the rest are coordinates that keep their place.
struct Port {
  int size, place, even, odd, pairs;
  const Fold* folds;
};

constexpr int kMostSamples = 256;  // of a tile

struct Network {
  Port input, output;
  int rows, row_size, tile;  // rows of a sample, floats of a row, samples of a tile
  int forward, steps, slots;
  const Step* step;
  Operand* matrices;
  float *vectors, *mean, *scale;
  int cosine;  // the input of the gait clock that `Mirrored` sets while the clock is off; 0 for none
};

// How a network follows its model.
struct Packing {
  Table matrices, vectors, gradient;
  const float* weights;
  float* packed;  // the `count` weights as they were last packed
  Index count;
  const float *mean, *deviation;  // null without a normaliser. They repeat along a wider input.
  int statistics;
  float epsilon;
};

// Rows that are copied on the way, by the threads that are awake anyway.
struct Record {
  const float* source;
  float* target;
  Index width;
};

struct Job {
  const Network* network;
  const Packing* packing;  // or null, if the caller has packed
  const float* obs;
  const Index* rows;            // of `obs`, or null for all in order
  Index count, limit, chunk;    // the limit is the number of rows in `obs`
  float *gradients, *gradient;  // (chunks, slots); and their sum, by the model's weights
  Objective objective;
  Record records[2];
  int by_tile;  // whether each tile of a chunk is a piece of work, with its own row of `gradients`
};

// Some of the weights: a matrix for Muon, or one row for Adam.
struct Part {
  Index start, rows, columns;
};

struct Descent {
  float *weights, *gradient, *mean, *square;
  const Part* parts;
  Index count, part_count, steps;
  float rate, max_norm;
};

// A gated recurrent layer.
struct Cell {
  int width;
  int gates, before, recalled, after, carried;  // places of W x, h, U h, the next h, and the gradient by h
  int steps_before, steps_after;                // of the network: on the way there, and on the way back
  Step recall, back;                            // the products with U and with its transpose
};

// A job of a recurrent network: `count` runs of `length` steps. Arrays have a row for each step of each robot.
struct Runs {
  const Network* network;
  Cell cell;
  Objective objective;
  const float* obs;
  float* states;
  const bool* ended;    // whether the robot's next row belongs to another episode; or null
  const Index* starts;  // each run's first row, or null for the rows from `first` on
  Index robots, first, count, length, tile, chunk;
  const Packing* packing;
  float *gradients, *gradient;  // as in a `Job`; null to act
};
