// The library's entry points.

#include <algorithm>
#include <cstring>

#include "layers.h"
#include "losses.h"
#include "muon.h"

INLINE void Split(const Network& net, const Port& port, const float* __restrict x, float* __restrict sample) {
  float *even = sample + port.place, *odd = even + net.row_size;
  if (port.even % kLanes) Store(even + port.even / kLanes * kLanes, Lanes{});
  if (net.rows == 1) return void(std::copy_n(x, port.size, even));
  if (port.odd % kLanes) Store(odd + port.odd / kLanes * kLanes, Lanes{});
  const Fold* folds = port.folds;
  for (int k = 0; k < port.pairs; ++k) {
    const float first = x[folds[k].i], second = folds[k].sign * x[folds[k].j];
    even[k] = first + second;
    odd[k] = first - second;
    asm("");  // vectorising these scattered loads is slower
  }
  for (int k = port.pairs; k < port.even; ++k) even[k] = 2 * x[folds[k].i];
  for (int k = port.pairs; k < port.odd; ++k) odd[k] = 2 * x[folds[port.even + k].i];
}

// The transpose of `Split`.
INLINE void Join(const Network& net, const Port& port, const float* __restrict sample, float* __restrict x) {
  const float *even = sample + port.place, *odd = even + net.row_size;
  if (net.rows == 1) return void(std::copy_n(even, port.size, x));
  const Fold* folds = port.folds;
  for (int k = 0; k < port.pairs; ++k) {
    x[folds[k].i] = even[k] + odd[k];
    x[folds[k].j] = folds[k].sign * (even[k] - odd[k]);
  }
  for (int k = port.pairs; k < port.even; ++k) x[folds[k].i] = 2 * even[k];
  for (int k = port.pairs; k < port.odd; ++k) x[folds[port.even + k].i] = 2 * odd[k];
}

static void Normalize(const Network& net, const float* __restrict raw, float* __restrict x) {
  for (int k = 0; k < net.input.size; ++k) x[k] = (raw[k] - net.mean[k]) * net.scale[k];
}

// Returns 1 if memory ran out.
static int RunChunk(const Job& job, Index begin, Index end, float* gradient) {
  const Network& net = *job.network;
  const Index sample_size = net.rows * net.row_size, tile_size = (net.tile + 2) * sample_size, width = net.input.size;
  const Index pairs_size = BFLOAT16 ? (net.tile + 2) * net.rows * (net.row_size + 32) : 0;
  const Index outputs = net.output.size;
  float* const values = (float*)Scratch(4 * (tile_size + pairs_size + (net.tile + 2) * outputs + 2 * width + 16));
  if (!values) return 1;
  float *const y = values + tile_size + pairs_size, *const x = y + net.tile * outputs;
  const Loss loss(job.objective, outputs, job.count, x + 2 * width);
  float* const sums = x + 2 * width + outputs;  // a tile's part of the first slots
  const auto row = [&](Index i) { return job.rows ? job.rows[i] : i; };
  if (gradient) std::fill_n(gradient, net.slots, 0.f);

  for (Index first = begin; first < end; first += net.tile) {
    const Index samples = std::min<Index>(net.tile, end - first);
    Tile tile{values, samples, sample_size, net.matrices, net.vectors, gradient, (Operand*)(values + tile_size)};
    // One sample ahead, since reading single floats from a vector that has only just been stored is slow.
    for (Index i = 0; i <= samples; ++i) {
      if (i < samples) Normalize(net, job.obs + row(first + i) * width, x + i % 2 * width);
      if (i < samples) loss.Prefetch(row(first + i));
      if (i > 0) Split(net, net.input, x + (i - 1) % 2 * width, values + (i - 1) * sample_size);
    }
    for (const Record& record : job.records) {
      const Index at = first * record.width;
      if (record.target) std::copy_n(record.source + at, samples * record.width, record.target + at);
    }
    for (int s = 0; s < net.forward; ++s) Run(net.step[s], tile);

    for (Index i = 0; i < samples; ++i) Join(net, net.output, values + i * sample_size, y + i * outputs);
    bool learns[kMostSamples];
    std::fill_n(sums, kLogStdSlot + outputs, 0.f);
    for (Index i = 0; i < samples; ++i) learns[i] = loss.Apply(row(first + i), y + i * outputs, sums);
    if (!gradient) continue;
    for (Index k = 0; k < kLogStdSlot + (job.objective.goal == kSurrogate) * outputs; ++k) gradient[k] += sums[k];
    // From the last sample down, so that one without a gradient can give its place to the last one that has one.
    for (Index i = samples - 1; i >= 0; --i) {
      if (learns[i]) {
        Split(net, net.output, y + i * outputs, values + i * sample_size);
      } else if (--tile.samples > i) {
        std::copy_n(values + tile.samples * sample_size, sample_size, values + i * sample_size);
      }
    }
    Lookahead lookahead{job.obs, width};
    if (job.rows) {
      lookahead.row = job.rows + first + samples;
      lookahead.end = job.rows + std::min(first + samples + net.tile, job.count);
    }
    for (int s = net.forward; s < net.steps && tile.samples; ++s) {
      if (net.step[s].source % net.row_size == net.input.place) tile.lookahead = &lookahead;  // near the end
      Run(net.step[s], tile);
    }
  }
  return 0;
}

EXPORT int panel_width() { return kPanel; }
EXPORT int strip_width() { return kStrip; }

static void Add(float* __restrict total, const float* __restrict part, Index count) {
  for (Index k = 0; k < count; ++k) total[k] += part[k];
}

// Runs a job, and leaves its gradient at the start of `gradients`. Returns 1 if memory ran out.
//
// The gradient is the sum over the chunks, in order, of the sums over their tiles, in order. So it is the same to the
// bit whether one thread adds up a chunk as it goes, or each tile has a thread and a gradient of its own.
EXPORT int run(const Job& job, const Team& team) {
  const Index piece = job.by_tile ? job.network->tile : job.chunk, pieces = (job.chunk + piece - 1) / piece;
  const Index chunks = (job.count + job.chunk - 1) / job.chunk, slots = job.network->slots;
  const int failed = ParallelFor(team, chunks * pieces, 1, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index start = i / pieces * job.chunk, first = start + i % pieces * piece;
      const Index last = std::min({first + piece, start + job.chunk, job.count});
      if (RunChunk(job, first, last, job.gradients ? job.gradients + i * slots : nullptr)) return 1;
    }
    return 0;
  });
  if (failed || !job.gradients) return failed;
  return ParallelFor(team, slots, 2048, [&](Index begin, Index end) {
    float* const total = job.gradients + begin;
    for (Index i = 0; i < chunks; ++i) {
      float* const chunk = total + i * pieces * slots;
      for (Index k = 1; k < pieces; ++k) Add(chunk, chunk + k * slots, end - begin);
      if (i) Add(total, chunk, end - begin);
    }
    return 0;
  });
}

static void BlendLines(const Blend* table, const Line* lines, Index begin, Index end, Index count,
                       const float* __restrict from, float* __restrict to) {
  for (Index n = begin; n < end; ++n) {
    const auto [place, i, stride, a] = lines[n];
    if (stride == 1) {
      for (Index k = 0; k < 16; ++k) to[place + k] = a * from[i + k];
    } else if (stride >= 0) {
      for (Index k = 0; k < 16; ++k) to[place + k] = a * from[i + k * stride];
    } else {
      for (Index k = place; k < std::min<Index>(place + 16, count); ++k) {
        to[k] = table[k].a * from[table[k].i] + table[k].b * from[table[k].j];
      }
    }
  }
}

// Applies a table of `count` blends.
EXPORT int blend(const Blend* table, const Line* lines, Index count, const float* from, float* to, const Team& team) {
  return ParallelFor(team, (count + 15) / 16, 512, [=](Index begin, Index end) {
    BlendLines(table, lines, begin, end, count, from, to);
    return 0;
  });
}

EXPORT int orthogonalize(const Matrix* matrices, Index count, const Team& team) {
  return ParallelFor(team, count, 1, [=](Index begin, Index end) {
    return std::any_of(matrices + begin, matrices + end, Orthogonalize);
  });
}

#if BFLOAT16
// `count` operands, a multiple of the lanes, from all their lower halves and then all upper ones.
EXPORT void pair_halves(const float* halves, Index count, Operand* to) {
  for (Index k = 0; k < count; k += kLanes) Store(to + k, Pair(Load(halves + k), Load(halves + count + k)));
}
#endif

// Makes `copy` equal to `values`, and says whether it had to.
EXPORT int changed(const float* values, float* copy, Index count) {
  if (!std::memcmp(values, copy, count * sizeof(float))) return 0;
  std::copy_n(values, count, copy);
  return 1;
}
