// A GRU's tile: a few robots over all steps of their runs, step after step. gru.py plans it.
//
// Only the cell takes the steps one by one. The layers before and after it see the whole tile, as in any network.

// tanh |x| = -e / (2 + e), with e = exp(-2 |x|) - 1.
INLINE Lanes Tanh(Lanes x) {
  const Lanes size = Abs(x), e = Elu(-2.f * size);
  return (Lanes)((Ints)(-e / (2.f + e)) ^ (Ints)x ^ (Ints)size);
}

INLINE Lanes Sigmoid(Lanes x) { return 0.5f + 0.5f * Tanh(0.5f * x); }

// One row's next state. The gates' inputs give their places to the gates: reset, keep, and the new value.
INLINE void Gate(const Cell cell, float* row) {
  for (Index j = 0, w = cell.width; j < w; j += kLanes) {
    float *gates = row + cell.gates + j, *recalled = row + cell.recalled + j;
    const Lanes reset = Sigmoid(Load(gates) + Load(recalled)), keep = Sigmoid(Load(gates + w) + Load(recalled + w));
    const Lanes value = Tanh(Load(gates + 2 * w) + reset * Load(recalled + 2 * w));
    Store(gates, reset), Store(gates + w, keep), Store(gates + 2 * w, value);
    Store(row + cell.after + j, value + keep * (Load(row + cell.before + j) - value));
  }
}

// The way back, from the gradient in `after` and the one that the `next` step's row has carried, if there is one.
INLINE void GateGradient(const Cell cell, float* row, const float* next) {
  for (Index j = 0, w = cell.width; j < w; j += kLanes) {
    float *gates = row + cell.gates + j, *recalled = row + cell.recalled + j;
    const Lanes slope = Load(row + cell.after + j) + (next ? Load(next + cell.carried + j) : Lanes{});
    const Lanes reset = Load(gates), keep = Load(gates + w), value = Load(gates + 2 * w);
    const Lanes by_value = slope * (1.f - keep) * (1.f - value * value);
    const Lanes by_reset = by_value * Load(recalled + 2 * w) * reset * (1.f - reset);
    const Lanes by_keep = slope * (Load(row + cell.before + j) - value) * keep * (1.f - keep);
    Store(gates, by_reset), Store(gates + w, by_keep), Store(gates + 2 * w, by_value);
    Store(recalled, by_reset), Store(recalled + w, by_keep), Store(recalled + 2 * w, by_value * reset);
    Store(row + cell.carried + j, slope * keep);
  }
}

// Runs `first` to `first + count` of a job. Sample i of the tile is step i / count of run i % count.
struct RunsTile {
  const Runs& job;
  const Index first, count;
  const Tile tile;

  Index Row(Index step, Index run) const {
    return (job.starts ? job.starts[first + run] : job.first + first + run) + step * job.robots;
  }

  bool StartsEpisode(Index row) const { return job.ended && row >= job.robots && job.ended[row - job.robots]; }

  Tile At(Index step) const {
    Tile part = tile;
    part.values += step * count * tile.sample_size, part.samples = count;
    return part;
  }

  // A job that only acts also stores the states: zeros where an episode starts, and the next ones.
  void Forward() const {
    const Cell& cell = job.cell;
    const Index rows = job.network->rows, row_size = job.network->row_size, w = cell.width;
    const auto stored = [&](Index row, Index side) { return job.states + (row * rows + side) * w; };
    for (Index step = 0; step < job.length; ++step) {
      const Tile now = At(step);
      for (Index k = 0; k < count * rows; ++k) {
        const Index row = Row(step, k / rows);
        float* const values = now.values + k * row_size;
        const float* const last = step ? values - count * tile.sample_size + cell.after : stored(row, k % rows);
        const bool fresh = StartsEpisode(row);
        for (Index j = 0; j < w; j += kLanes) Store(values + cell.before + j, fresh ? Lanes{} : Load(last + j));
        if (fresh && !tile.gradient) std::fill_n(stored(row, k % rows), w, 0.f);
      }
      Run(cell.recall, now);
      for (Index k = 0; k < count * rows; ++k) {
        float* const values = now.values + k * row_size;
        Gate(cell, values);
        if (!tile.gradient) std::copy_n(values + cell.after, w, stored(Row(step + 1, k / rows), k % rows));
      }
    }
  }

  void Backward() const {
    const Index rows = job.network->rows, row_size = job.network->row_size;
    for (Index step = job.length - 1; step >= 0; --step) {
      const Tile now = At(step);
      for (Index k = 0; k < count * rows; ++k) {
        float* const values = now.values + k * row_size;
        const bool last = step + 1 == job.length || StartsEpisode(Row(step + 1, k / rows));
        GateGradient(job.cell, values, last ? nullptr : values + count * tile.sample_size);
      }
      if (step) Run(job.cell.back, now);
    }
  }
};

// Returns 1 if memory ran out.
static int RunRuns(const Runs& job, Index begin, Index end, float* gradient) {
  const Network& net = *job.network;
  const Index room = job.tile * job.length + 2, sample_size = net.rows * net.row_size, width = net.input.size;
  const Index pairs_size = BFLOAT16 ? room * net.rows * (net.row_size + 32) : 0, outputs = net.output.size;
  float* const values = (float*)Scratch(4 * (room * sample_size + pairs_size + width + 2 * outputs));
  if (!values) return 1;
  float *const pairs = values + room * sample_size, *const x = pairs + pairs_size, *const y = x + width;
  const Loss loss(job.objective, outputs, job.count * job.length, y + outputs);
  if (gradient) std::fill_n(gradient, net.slots, 0.f);

  for (Index first = begin; first < end; first += job.tile) {
    const Index count = std::min(job.tile, end - first), samples = count * job.length;
    const Tile tile{values, samples, sample_size, net.matrices, net.vectors, gradient, (Operand*)pairs};
    const RunsTile runs{job, first, count, tile};
    for (Index i = 0; i < samples; ++i) {
      const Index row = runs.Row(i / count, i % count);
      Normalize(net, job.obs + row * width, x);
      Split(net, net.input, x, values + i * sample_size);
    }
    for (int s = 0; s < net.forward; ++s) {
      if (s == job.cell.steps_before) runs.Forward();
      Run(net.step[s], tile);
    }
    for (Index i = 0; i < samples; ++i) {
      Join(net, net.output, values + i * sample_size, y);
      loss.Apply(runs.Row(i / count, i % count), y, gradient);
      if (gradient) Split(net, net.output, y, values + i * sample_size);
    }
    for (int s = net.forward; s < net.steps && gradient; ++s) {
      if (s == net.steps - job.cell.steps_after) runs.Backward();
      Run(net.step[s], tile);
    }
  }
  return 0;
}

// The gradient is the sum over the chunks, in order, and is left at the start of `gradients`.
static int RunRecurrent(const Runs& job, const Team& team) {
  const Index chunks = (job.count + job.chunk - 1) / job.chunk, slots = job.network->slots;
  const int failed = ParallelFor(team, chunks, 1, [&](Index begin, Index end) {
    const FlushDenormals flush;  // gradients fade on their way back through the steps
    for (Index i = begin; i < end; ++i) {
      float* const gradient = job.gradients ? job.gradients + i * slots : nullptr;
      if (RunRuns(job, i * job.chunk, std::min((i + 1) * job.chunk, job.count), gradient)) return 1;
    }
    return 0;
  });
  if (failed || !job.gradients) return failed;
  ParallelFor(team, slots, 4096, [&](Index begin, Index end) {
    for (Index i = 1; i < chunks; ++i) Add(job.gradients + begin, job.gradients + i * slots + begin, end - begin);
    return 0;
  });
  Apply(job.packing->gradient, job.gradients, job.gradient, team);
  return kDone;
}
