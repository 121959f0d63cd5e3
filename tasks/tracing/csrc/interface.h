// What Python hands to the library. `native.declarations` reads this file, so keep to plain members.
//
// A program works on slots, each of which holds one float for every robot of a group. A flag is 0 or 1.

#pragma once

#include "pool.h"

// clang-format off
enum Operation {
  // slot `out` from the slots `a`, `b` and `c`
  kAdd, kSubtract, kMultiply, kDivide, kMinimum, kMaximum, kLess, kLessEqual, kEqual, kNotEqual, kWhere,
  kAbsolute, kSqrt, kFloor, kRint, kExp, kLog, kSin, kCos, kTanh, kArccos, kArctan2, kPower,
  kRandom,    // slot `out` is uniform in [0, 1); `a` numbers the draw
  // between port `a` and the `c` slots that `Job::lists` names from `b` on; a slot of -1 is left out
  kRead, kWrite,
  kPick,      // as kRead, from the rows that slot `out` names
  kCall,      // kernel `a`, on the `c` ports that `Job::lists` names from `b` on
  kSkip,      // the next `b` instructions, unless slot `a` is set for some robot
  kAct, kSimulate, kRestart, kPush
};
// clang-format on

struct Instruction {
  int operation, out, a, b, c;
};

// An array of steps, rows and columns, with their strides in bytes.
struct Port {
  char* start;
  Index step, row, column, rows;
  int flags;  // whether it holds bools, and not floats
};

// The compiled engine. Its blocks hold `block_size` vectors of `lanes` robots.
struct Engine {
  void *model, *step, *restart;
  float *memory, *shown_qvel;  // the latter is the engine's output, with `stride` floats to a row
  int lanes, block_size, stride, qpos, qvel;
  const float* starts;  // (rows, width): what a restart writes, and
  const int* places;    // (width,): to which vectors of the block
  int width;
};

// Robots that go through the program together.
struct Group {
  Index first, count;
  const Port* ports;
  void* callback;    // `int (int operation)`, which does the engine's work in Python; null for the compiled engine
  float seconds[3];  // spent on the actor, on the engine, and in all
};

struct Job {
  const Instruction* program;
  const int* lists;
  const float* constants;  // of the first slots
  void** kernels;
  int length, slots, constant_count, steps, group_count;
  Index key;  // of the random numbers
  Group* groups;
  Engine engine;
  const float *targets, *restarts, *kicks;  // by robot: joint targets; a row of `starts` or -1 and a shift; (2,)
  void* actor;                              // `int (const void* job, const Team&)`, or null if the actions are given
  char* actor_jobs;                         // (steps, groups)
  Index actor_job_size;
};
