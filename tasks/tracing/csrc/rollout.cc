// The interpreter of a traced step. Each group of robots goes through all its steps, and waits for no other.
//
// An instruction covers a whole group, so decoding it costs little, and no task needs a compiler of its own.

#include <time.h>

#include <algorithm>

#include "interface.h"
#include "transpose.h"

namespace {

double Now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

// SplitMix64 (Steele et al. 2014).
unsigned long long Mix(unsigned long long x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

struct Machine {
  const Job& job;
  Group& group;
  const Index index, vectors;  // of the group; in a slot
  Lanes* const slots;
  const Team team;  // of the actor: a group that is alone has all threads
  int step = 0;

  Lanes* Slot(int slot) const { return slots + slot * vectors; }
  float* Floats(int slot) const { return (float*)Slot(slot); }
  char* FirstRow(const Port& port) const { return port.start + step * port.step + group.first * port.row; }

  template <class Function>
  INLINE void Map(const Instruction& i, Function function) const {
    Lanes *out = Slot(i.out), *a = Slot(i.a), *b = Slot(i.b), *c = Slot(i.c);
    for (Index v = 0; v < vectors; ++v) out[v] = function(a[v], b[v], c[v]);
  }

  template <class Function>
  INLINE void MapEach(const Instruction& i, Function function) const {
    float *out = Floats(i.out), *a = Floats(i.a), *b = Floats(i.b);
    for (Index r = 0; r < group.count; ++r) out[r] = function(a[r], b[r]);
  }

  // A number depends on the key, the step, the draw and the robot alone. The hash is Wellons's lowbias32.
  void Random(const Instruction& i) const {
    const unsigned long long key = Mix(job.key + 0x9e3779b97f4a7c15ull * ((Index(step) << 32) + i.a + 1));
    Words lane;
    for (int r = 0; r < kLanes; ++r) lane[r] = r;
    for (Index v = 0; v < vectors; ++v) {
      Words x = (lane + unsigned(group.first + v * kLanes)) * 0x9e3779b9u + unsigned(key);
      x = (x ^ x >> 16) * 0x7feb352du ^ unsigned(key >> 32);
      x = (x ^ x >> 15) * 0x846ca68bu;
      Slot(i.out)[v] = __builtin_convertvector((Ints)((x ^ x >> 16) >> 8), Lanes) * 0x1p-24f;
    }
  }

  // Between the slots and a vector's worth of robots, each of which has its own row of floats.
  template <bool kWrites>
  INLINE void CopyRows(const Instruction& i, Index vector, float* const* rows) const {
    const int* const list = job.lists + i.b;
    if (i.c < kLanes) {
      for (int k = 0; k < i.c; ++k) {
        if (list[k] < 0) continue;
        float* const own = Floats(list[k]) + vector * kLanes;
        UNROLL for (int r = 0; r < kLanes; ++r) kWrites ? rows[r][k] = own[r] : own[r] = rows[r][k];
      }
      return;
    }
    for (int column = 0; column < i.c; column += kLanes) {
      const int first = std::min(column, i.c - kLanes);  // the last square overlaps its neighbour
      Lanes square[kLanes];
      UNROLL for (int k = 0; k < kLanes; ++k) {
        square[k] = kWrites ? Slot(list[first + k])[vector] : Load(rows[k] + first);
      }
      Transpose(square);
      UNROLL for (int k = 0; k < kLanes; ++k) {
        if (kWrites) Store(rows[k] + first, square[k]);
        if (!kWrites && list[first + k] >= 0) Slot(list[first + k])[vector] = square[k];
      }
    }
  }

  template <bool kWrites>
  __attribute__((noinline)) void Copy(const Instruction& i) const {
    const Port port = group.ports[i.a];
    char* const start = FirstRow(port);
    const Index count = group.count;
    Index done = 0;
    for (; !port.flags && port.row != sizeof(float) && port.column == sizeof(float) && done + kLanes <= count;
         done += kLanes) {
      float* rows[kLanes];
      for (int r = 0; r < kLanes; ++r) rows[r] = (float*)(start + (done + r) * port.row);
      CopyRows<kWrites>(i, done / kLanes, rows);
    }
    for (int k = 0; k < i.c && done < count; ++k) {
      const int slot = job.lists[i.b + k];
      if (slot < 0) continue;
      float* __restrict own = Floats(slot);
      char* __restrict other = start + k * port.column;
      Index r = done;
      if (port.flags) {
        for (; r < count; ++r) kWrites ? other[r * port.row] = own[r] != 0 : own[r] = other[r * port.row];
      } else if (port.row == sizeof(float)) {
        for (; r + kLanes <= count; r += kLanes)
          kWrites ? Store(other + 4 * r, Load(own + r)) : Store(own + r, Load(other + 4 * r));
      }
      for (; r < count; ++r) {
        float& value = *(float*)(other + r * port.row);
        kWrites ? value = own[r] : own[r] = value;
      }
    }
  }

  // The port is row-major. A robot whose row is not in it gets the first.
  __attribute__((noinline)) void Pick(const Instruction& i) const {
    const Port port = group.ports[i.a];
    for (Index v = 0; v < vectors; ++v) {
      float* rows[kLanes];
      for (int r = 0; r < kLanes; ++r) {
        const float row = Floats(i.out)[v * kLanes + r];
        rows[r] = (float*)(port.start + (row >= 0 && row < port.rows ? Index(row) : 0) * port.row);
      }
      CopyRows<false>(i, v, rows);
    }
  }

  int Call(const Instruction& i) const {
    void* arrays[32];
    for (int k = 0; k < i.c; ++k) arrays[k] = FirstRow(group.ports[job.lists[i.b + k]]);
    return ((int (*)(void**, Index, const Team&))job.kernels[i.a])(arrays, group.count, Team{});
  }

  bool AnySet(int slot) const {
    int any = 0;
    for (Index r = 0; r < group.count; ++r) any |= Floats(slot)[r] != 0;
    return any;
  }

  // The float of a robot in a vector of its block of the compiled engine.
  float& Field(Index robot, int place) const {
    const Engine& e = job.engine;
    return e.memory[(robot / e.lanes * e.block_size + place) * e.lanes + robot % e.lanes];
  }

  int Restart() const {
    const Engine& e = job.engine;
    Index blocks[32], count = 0;
    for (Index robot = group.first; robot < group.first + group.count; ++robot) {
      const float* order = job.restarts + 4 * robot;
      if (order[0] < 0) continue;
      float* const first = &Field(robot, 0);
      for (int k = 0; k < e.width; ++k) first[e.places[k] * e.lanes] = e.starts[Index(order[0]) * e.width + k];
      for (int k = 0; k < 3; ++k) Field(robot, e.qpos + k) += order[1 + k];
      if (!count || blocks[count - 1] != robot / e.lanes) blocks[count++] = robot / e.lanes;
    }
    return ((int (*)(void*, Index*, Index, const Team&))e.restart)(e.model, blocks, count, Team{});
  }

  int RunEngine(int operation) const {
    const Engine& e = job.engine;
    if (group.callback) return ((int (*)(int))group.callback)(operation);
    if (operation == kRestart) return Restart();
    if (operation == kSimulate) {
      const auto simulate = (int (*)(void*, const float*, Index, Index, const Team&))e.step;
      return simulate(e.model, job.targets, group.first / e.lanes, (group.count + e.lanes - 1) / e.lanes, Team{});
    }
    for (Index robot = group.first; robot < group.first + group.count; ++robot) {
      for (int k = 0; k < 2; ++k) {
        if (const float kick = job.kicks[2 * robot + k])
          e.shown_qvel[k * e.stride + robot] = Field(robot, e.qvel + k) += kick;
      }
    }
    return 0;
  }

  int Act() const {
    const char* own = job.actor_jobs + (step * job.group_count + index) * job.actor_job_size;
    return job.actor ? ((int (*)(const void*, const Team&))job.actor)(own, team) : 0;
  }

  // Returns 0 if all went well.
  int Step() {
    const Lanes one = Splat(1);
    for (const Instruction *at = job.program, *end = at + job.length; at < end; ++at) {
      const Instruction i = *at;
      switch (i.operation) {
#define LANES(name, value)                                    \
  case name:                                                  \
    Map(i, [&](Lanes a, Lanes b, Lanes c) { return value; }); \
    break
#define EACH(name, value)                               \
  case name:                                            \
    MapEach(i, [](float a, float b) { return value; }); \
    break
        LANES(kAdd, a + b);
        LANES(kSubtract, a - b);
        LANES(kMultiply, a * b);
        LANES(kDivide, a / b);
        LANES(kMinimum, (a < b) | (a != a) ? a : b);
        LANES(kMaximum, (a > b) | (a != a) ? a : b);
        LANES(kLess, Where(a < b, one));
        LANES(kLessEqual, Where(a <= b, one));
        LANES(kEqual, Where(a == b, one));
        LANES(kNotEqual, Where(a != b, one));
        LANES(kWhere, a != 0 ? b : c);
        LANES(kAbsolute, Abs(a));
        LANES(kSqrt, Sqrt(a));
        EACH(kFloor, __builtin_floorf(a));
        EACH(kRint, __builtin_rintf(a));
        EACH(kExp, __builtin_expf(a));
        EACH(kLog, __builtin_logf(a));
        EACH(kSin, __builtin_sinf(a));
        EACH(kCos, __builtin_cosf(a));
        EACH(kTanh, __builtin_tanhf(a));
        EACH(kArccos, __builtin_acosf(a));
        EACH(kArctan2, __builtin_atan2f(a, b));
        EACH(kPower, __builtin_powf(a, b));
        case kRandom:
          Random(i);
          break;
        case kRead:
          Copy<false>(i);
          break;
        case kWrite:
          Copy<true>(i);
          break;
        case kPick:
          Pick(i);
          break;
        case kCall:
          if (Call(i)) return 1;
          break;
        case kSkip:
          if (!AnySet(i.a)) at += i.b;
          break;
        default:
          const double started = Now();
          if (i.operation == kAct ? Act() : RunEngine(i.operation)) return 1;
          group.seconds[i.operation != kAct] += Now() - started;
      }
    }
    return 0;
  }
};

}  // namespace

// Returns 1 if memory ran out, or a callback failed.
EXPORT int run(const Job& job, const Team& team) {
  return ParallelFor(team, job.group_count, 1, [&](Index begin, Index end) {
    for (Index index = begin; index < end; ++index) {
      const double started = Now();
      Group& group = job.groups[index];
      const Index vectors = (group.count + kLanes - 1) / kLanes;
      Machine machine{job,
                      group,
                      index,
                      vectors,
                      (Lanes*)Scratch(job.slots * vectors * sizeof(Lanes)),
                      job.group_count == 1 ? team : Team{}};
      if (!machine.slots) return 1;
      for (Index k = 0; k < job.constant_count * vectors; ++k) machine.slots[k] = Splat(job.constants[k / vectors]);
      group.seconds[0] = group.seconds[1] = 0;
      for (; machine.step < job.steps; ++machine.step) {
        if (machine.Step()) return 1;
      }
      group.seconds[2] = Now() - started;
    }
    return 0;
  });
}
