// The library's entry points. library.py declares the same structures.

#include <algorithm>
#include <new>
#include <vector>

#include "layers.h"
#include "losses.h"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

// a x[i] + b x[j]: a packed weight from the parameters, or a parameter's gradient from the packed one.
struct Blend {
  int i, j;
  float a, b;
};

// x[i] + sign x[j]: a coordinate of the even or the odd part of a vector under a reflection.
struct Fold {
  int i, j;
  float sign;
};

// A network's inputs or outputs. In a mirrored network the tile holds their even part, and a row further the odd one.
struct Port {
  int size, place, even, odd;
  const Fold* folds;
};

struct Network {
  Port input, output;
  int rows, row_size, tile;  // rows of a sample, floats of a row, samples of a tile
  int forward, steps, slots;
  const Step* step;
  const Operand* matrices;
  const float *vectors, *mean, *scale;
};

// Rows that are copied on the way, by the threads that are awake anyway.
struct Record {
  const float* from;
  float* to;
  Index width;
};

struct Job {
  const Network* network;
  const float* obs;
  const Index* rows;  // of `obs`, or null for all in order
  Index count, chunk;
  float* gradients;  // (chunks, slots)
  Objective objective;
  Record records[2];
};

static void Split(const Network& net, const Port& port, const float* __restrict x, float* __restrict sample) {
  const Fold* fold = port.folds;
  for (int part = 0; part < net.rows; ++part) {
    float* to = sample + part * net.row_size + port.place;
    const int size = part ? port.odd : port.even;
    if (size % kLanes) Store(to + size / kLanes * kLanes, Floats{});
    if (net.rows == 1) {
      std::copy_n(x, size, to);
    } else {
      for (int k = 0; k < size; ++k, ++fold) to[k] = x[fold->i] + fold->sign * x[fold->j];
    }
  }
}

// The transpose of `Split`.
static void Join(const Network& net, const Port& port, const float* __restrict sample, float* __restrict x) {
  const float* from = sample + port.place;
  if (net.rows == 1) return void(std::copy_n(from, port.size, x));
  std::fill_n(x, port.size, 0.f);
  for (int k = 0; k < port.even + port.odd; ++k) {
    const float value = k < port.even ? from[k] : from[net.row_size + k - port.even];
    x[port.folds[k].i] += value;
    x[port.folds[k].j] += port.folds[k].sign * value;
  }
}

static void Normalize(const Network& net, const float* __restrict raw, float* __restrict x) {
  for (int k = 0; k < net.input.size; ++k) x[k] = (raw[k] - net.mean[k]) * net.scale[k];
}

// This thread's working memory, aligned to cache lines. It may hold anything.
static float* Scratch(Index floats) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> lines;
  lines.resize(std::max<size_t>(lines.size(), floats / 16 + 1));
  return lines.data()->values;
}

static void RunChunk(const Job& job, Index begin, Index end, float* gradient) {
  const Network& net = *job.network;
  const Index sample_size = net.rows * net.row_size, tile_size = (net.tile + 2) * sample_size, width = net.input.size;
  const Index pairs_size = BFLOAT16 ? (net.tile + 2) * net.rows * (net.row_size + 32) : 0;
  float* const values = Scratch(tile_size + pairs_size + width + 2 * net.output.size);
  float *const x = values + tile_size + pairs_size, *const y = x + width;
  const Loss loss(job.objective, net.output.size, job.count, y + net.output.size);
  const auto row = [&](Index i) { return job.rows ? job.rows[i] : i; };
  if (gradient) std::fill_n(gradient, net.slots, 0.f);

  for (Index first = begin; first < end; first += net.tile) {
    const Index samples = std::min<Index>(net.tile, end - first);
    Tile tile{values, samples, sample_size, net.matrices, net.vectors, gradient, (Operand*)(values + tile_size)};
    for (Index i = 0; i < samples; ++i) {
      const float* soon = job.obs + row(std::min(first + i + 6, end - 1)) * width;
      for (Index k = 0; k < width + 15; k += 16) __builtin_prefetch(soon + std::min(k, width - 1));
      loss.Prefetch(row(first + i));
      Normalize(net, job.obs + row(first + i) * width, x);
      Split(net, net.input, x, values + i * sample_size);
    }
    for (const Record& record : job.records) {
      const Index at = first * record.width;
      if (record.to) std::copy_n(record.from + at, samples * record.width, record.to + at);
    }
    for (int s = 0; s < net.forward; ++s) Run(net.step[s], tile);

    // From the last sample down, so that one without a gradient can give its place to the last one that has one.
    for (Index i = samples - 1; i >= 0; --i) {
      float* sample = values + i * sample_size;
      Join(net, net.output, sample, y);
      if (loss.Apply(row(first + i), y, gradient)) {
        Split(net, net.output, y, sample);
      } else if (--tile.samples > i) {
        std::copy_n(values + tile.samples * sample_size, sample_size, sample);
      }
    }
    for (int s = net.forward; s < net.steps && tile.samples; ++s) Run(net.step[s], tile);
  }
}

EXPORT int panel_width() { return kPanel; }

// Chunks [begin, end) of a job. Each has a gradient of its own, so it does not matter which thread takes it.
EXPORT int run_chunks(const Job* job, Index begin, Index end) try {
  for (Index i = begin; i < end; ++i) {
    float* gradient = job->gradients ? job->gradients + i * job->network->slots : nullptr;
    RunChunk(*job, i * job->chunk, std::min((i + 1) * job->chunk, job->count), gradient);
  }
  return 0;
} catch (const std::bad_alloc&) {
  return 1;
}

// Adds slots [begin, end) of all chunks' gradients to the first one's, in order.
EXPORT int add_chunks(const Job* job, Index begin, Index end) {
  float* __restrict total = job->gradients;
  for (Index i = 1; i * job->chunk < job->count; ++i) {
    const float* __restrict part = job->gradients + i * job->network->slots;
    for (Index k = begin; k < end; ++k) total[k] += part[k];
  }
  return 0;
}

EXPORT void blend(const Blend* table, Index count, const float* __restrict from, float* __restrict to) {
  for (Index k = 0; k < count; ++k) to[k] = table[k].a * from[table[k].i] + table[k].b * from[table[k].j];
}

// `count` operands, a multiple of the lanes. For bfloat16 the table lists all lower halves, then all upper ones.
EXPORT void pack_matrices(const Blend* table, Index count, const float* from, Operand* to) {
#if BFLOAT16
  for (Index k = 0; k < count; k += kLanes) {
    float low[kLanes], high[kLanes];
    blend(table + k, kLanes, from, low);
    blend(table + count + k, kLanes, from, high);
    Store(to + k, Pair(Load(low), Load(high)));
  }
#else
  blend(table, count, from, to);
#endif
}

// Makes `copy` equal to `values`, and says whether it had to.
EXPORT int changed(const float* values, float* copy, Index count) {
  if (!std::memcmp(values, copy, count * sizeof(float))) return 0;
  std::copy_n(values, count, copy);
  return 1;
}

// Adam with betas 0.9 and 0.999. `rate` has the mean's bias correction in it, and `correction` is the square's.
EXPORT void adam(Index count, const float* __restrict gradient, float* __restrict mean, float* __restrict square,
                 float* __restrict weights, float clip, float rate, float correction) {
  for (Index k = 0; k < count; ++k) {
    const float slope = clip * gradient[k];
    mean[k] += 0.1f * (slope - mean[k]);
    square[k] += 0.001f * (slope * slope - square[k]);
    weights[k] -= rate * mean[k] / (std::sqrt(square[k] * correction) + 1e-8f);
  }
}

// Adds the columns of (count, width) rows to `sums`, and their squares to `squares`.
EXPORT void add_moments(const float* rows, Index count, Index width, double* __restrict sums,
                        double* __restrict squares) {
  for (Index i = 0; i < count; ++i, rows += width) {
    for (Index k = 0; k < width; ++k) {
      sums[k] += rows[k];
      squares[k] += double{rows[k]} * rows[k];
    }
  }
}
