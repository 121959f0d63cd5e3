// The library's entry points.

#include <algorithm>

#include "blend.h"
#include "layers.h"
#include "losses.h"
#include "optimizer.h"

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
  if (const int k = net.cosine) x[k] += x[k - 1] * x[k - 1] + x[k] * x[k] < 0.25f;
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
  const Objective& o = job.objective;
  Lookahead lookahead{
      {{job.obs, width}, {o.targets, outputs}, {o.old_means, outputs}, {o.old_log_probs, 1}, {o.advantages, 1}},
      job.rows};
  if (gradient) std::fill_n(gradient, net.slots, 0.f);

  for (Index first = begin; first < end; first += net.tile) {
    const Index samples = std::min<Index>(net.tile, end - first);
    lookahead.next = first + samples, lookahead.end = std::min(first + samples + net.tile, job.count);
    Operand* const pairs = (Operand*)(values + tile_size);
    Tile tile{values, samples, sample_size, net.matrices, net.vectors, gradient, pairs, &lookahead};
    // One sample ahead, since reading single floats from a vector that has only just been stored is slow.
    for (Index i = 0; i <= samples; ++i) {
      if (i < samples) Normalize(net, job.obs + row(first + i) * width, x + i % 2 * width);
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
    for (int s = net.forward; s < net.steps && tile.samples; ++s) Run(net.step[s], tile);
  }
  return 0;
}

EXPORT int panel_width() { return kPanel; }
EXPORT int strip_width() { return kStrip; }

static void Add(float* __restrict total, const float* __restrict part, Index count) {
  for (Index k = 0; k < count; ++k) total[k] += part[k];
}

// Runs a job, and leaves its packed gradient at the start of `gradients`. It refuses rows that `obs` does not have.
//
// The gradient is the sum over the chunks, in order, of the sums over their tiles, in order. So it is the same to the
// bit whether one thread adds up a chunk as it goes, or each tile has a thread and a gradient of its own.
EXPORT int run(const Job& job, const Team& team) {
  for (Index i = 0; job.rows && i < job.count; ++i) {
    if (job.rows[i] < 0 || job.rows[i] >= job.limit) return kRefused;
  }
  if (job.packing) Pack(*job.packing, *job.network, team);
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
  ParallelFor(team, slots, 4096, [&](Index begin, Index end) {
    float* const total = job.gradients + begin;
    for (Index i = 0; i < chunks; ++i) {
      float* const chunk = total + i * pieces * slots;
      for (Index k = 1; k < pieces; ++k) Add(chunk, chunk + k * slots, end - begin);
      if (i) Add(total, chunk, end - begin);
    }
    return 0;
  });
  Apply(job.packing->gradient, job.gradients, job.gradient, team);
  return kDone;
}

EXPORT void pack(const Packing& packing, const Network& network, const Team& team) { Pack(packing, network, team); }

// Takes a step, unless the gradient is not finite.
EXPORT int descend(const Descent& descent, const Team& team) {
  const float norm = std::sqrt(SumOfSquares(descent.gradient, descent.count));
  if (!std::isfinite(norm)) return kRefused;
  const float shrink = norm > descent.max_norm ? descent.max_norm / (norm + 1e-6f) : 1;
  return ParallelFor(team, descent.part_count, 1, [&](Index begin, Index end) {
    return std::any_of(descent.parts + begin, descent.parts + end,
                       [&](const Part& part) { return StepPart(descent, part, shrink, team); });
  });
}

// For each of `blocks` arrays of (rows, width) that lie `stride` floats apart, its columns' means and then variances.
EXPORT void moments(const float* values, Index blocks, Index stride, Index rows, Index width, float* out,
                    const Team& team) {
  ParallelFor(team, blocks, 1, [=](Index begin, Index end) {
    for (Index block = begin; block < end; ++block) {
      const float* __restrict x = values + block * stride;
      float* __restrict mean = out + 2 * block * width, * __restrict variance = mean + width;
      std::fill_n(mean, 2 * width, 0.f);
      // Sums from the first row on keep their digits, however far from 0 the column lies.
      for (Index i = 0; i < rows; ++i) {
        for (Index k = 0; k < width; ++k) mean[k] += x[i * width + k] - x[k];
      }
      for (Index k = 0; k < width; ++k) mean[k] = x[k] + mean[k] / rows;
      for (Index i = 0; i < rows; ++i) {
        for (Index k = 0; k < width; ++k) variance[k] += (x[i * width + k] - mean[k]) * (x[i * width + k] - mean[k]);
      }
      for (Index k = 0; k < width; ++k) variance[k] /= rows;
    }
    return 0;
  });
}

#include "gru.h"

EXPORT int run_recurrent(const Runs& job, const Team& team) { return RunRecurrent(job, team); }
