// Packing a flat vector of parameters into the products' layout, and unpacking their gradient. packing.py says how.

#pragma once

#include <algorithm>
#include <cstring>

#include "interface.h"

constexpr int kLine = 16;

INLINE void BlendLine(const Table& table, const Line& line, const float* from, float* __restrict to) {
  const float* __restrict x = from + line.i, a = line.a;
  if (line.stride == 1) {
    for (int k = 0; k < kLine; ++k) to[k] = a * x[k];
  } else if (line.stride >= 0) {
    for (int k = 0; k < kLine; ++k) to[k] = a * x[k * line.stride];
  } else {
    const Blend* blends = table.patterns + kLine * ~line.stride;
    for (int k = 0; k < kLine; ++k) {
      to[k] = blends[k].a * x[blends[k].i] + blends[k].b * x[blends[k].j];
      asm("");  // vectorising these scattered loads is slower
    }
  }
}

static void Apply(const Table& table, const float* from, float* to, const Team& team) {
  const Index halves = 1 + table.paired;
  ParallelFor(team, (table.size + kLine - 1) / kLine, 1024 / halves, [&](Index begin, Index end) {
    for (const Line* line = table.lines + begin * halves; line < table.lines + end * halves; line += halves) {
      float *const target = to + line->place, low[kLine], high[kLine];
      if (table.paired) {
        BlendLine(table, line[0], from, low);
        BlendLine(table, line[1], from, high);
        for (int k = 0; k < kLine; k += kLanes) Store(target + k, Pair(Load(low + k), Load(high + k)));
      } else if (line->place + kLine <= table.size) {
        BlendLine(table, *line, from, target);
      } else {
        BlendLine(table, *line, from, low);
        std::copy(low, low + (table.size - line->place), target);
      }
    }
    return 0;
  });
}

// Takes over the normaliser's statistics, and packs the weights again if they have changed.
static void Pack(const Packing& p, const Network& net, const Team& team) {
  for (int first = 0; p.mean && first < net.input.size; first += p.statistics) {
    std::copy_n(p.mean, p.statistics, net.mean + first);
    for (int k = 0; k < p.statistics; ++k) net.scale[first + k] = 1 / (p.deviation[k] + p.epsilon);
  }
  if (!std::memcmp(p.weights, p.packed, p.count * sizeof(float))) return;
  std::copy_n(p.weights, p.count, p.packed);
  Apply(p.vectors, p.weights, net.vectors, team);
  Apply(p.matrices, p.weights, (float*)net.matrices, team);
}
