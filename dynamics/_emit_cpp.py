"""A program as C++: straight-line code on SIMD vectors, around `csrc/lanes.h`."""

import itertools
from pathlib import Path

from ._graph import Program, operands

# A compiler's time grows faster than a function's length, so long programs are cut into stages. Values that outlive
# their stage go through an array of slots, which costs no more than the spills that they would have been.
_STAGE = 600

_EXPRESSIONS = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "neg": "-{}", "reciprocal": "Real(1) / {}"}

_PREAMBLE = """\
typedef {real} Real;
constexpr int kLanes = {lanes}, kSlots = {slots}, kCost = {cost};
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Mask{{__VA_ARGS__}})
#endif
#define ZIP_LOW(a, b) SHUFFLE(a, b, {low})
#define ZIP_HIGH(a, b) SHUFFLE(a, b, {high})
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
"""


class _Slots:
    """Where values are kept between stages. Inputs come first, in order."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.starts = [0, *itertools.accumulate(program.input_sizes)]
        self.of = {i: self.starts[a] + b for i, (op, a, b) in program.nodes.items() if op == "input"}
        self.count = self.starts[-1] + lanes
        self.free: list[int] = []

    def take(self, node: int) -> int:
        if not self.free:
            self.free.append(self.count)
            self.count += 1
        self.of[node] = self.free.pop()
        return self.of[node]


def emit_cpp(program: Program, real: str, lanes: int) -> str:
    nodes, slots = program.nodes, _Slots(program, lanes)
    results = {i for output in program.outputs for i in output}
    constants = [f"s[{slots.take(i)}] = splat({nodes[i][1]!r});" for i in sorted(results) if nodes[i][0] == "const"]
    stages = _stages(program, slots, results)

    tables, body = [], []
    for k, size in enumerate(program.input_sizes):
        body.append(f"load(arrays[{k}] + row * {size}, left, {size}, s + {slots.starts[k]});")
    body += [f"stage{k}(s);" for k in range(len(stages))]
    for k, output in enumerate(program.outputs, len(program.input_sizes)):
        source = [slots.of[i] for i in output] + [0] * (lanes - len(output))
        tables.append(f"static const int source{k}[] = {{{', '.join(map(str, source))}}};")
        body.append(f"store(arrays[{k}] + row * {len(output)}, left, {len(output)}, s, source{k});")

    columns = sum(program.input_sizes) + sum(map(len, program.outputs))
    zipped = [str(i // 2 + i % 2 * lanes) for i in range(2 * lanes)]
    preamble = _PREAMBLE.format(
        real=real,
        lanes=lanes,
        slots=slots.count,
        cost=(len(nodes) + 12 * columns) // lanes + 1,
        low=", ".join(zipped[:lanes]),
        high=", ".join(zipped[lanes:]),
    )
    return "\n".join(
        [
            preamble,
            (Path(__file__).parent / "csrc" / "lanes.h").read_text(encoding="utf-8"),
            *(_function(f"NOINLINE void stage{k}(Lanes* __restrict s)", lines) for k, lines in enumerate(stages)),
            *tables,
            _function("static void prepare(Lanes* s)", constants),
            _function("static void evaluate(Real* const* arrays, Index row, Index left, Lanes* s)", body),
        ]
    )


def _function(head: str, lines: list[str]) -> str:
    return "\n  ".join([head + " {", *lines]) + "\n}"


def _stages(program: Program, slots: _Slots, results: set[int]) -> list[list[str]]:
    nodes = program.nodes
    # Angles and their sines get a stage of their own: a call amid the arithmetic would spill every register.
    early = {i for i, node in nodes.items() if node[0] in ("sin", "cos")}
    for i in reversed(nodes):
        if i in early:
            early.update(operands(nodes[i]))
    work = [i for i, node in nodes.items() if operands(node)]
    late = [i for i in work if i not in early]
    groups = [[i for i in work if i in early], *(late[k : k + _STAGE] for k in range(0, len(late), _STAGE))]
    last_stage = {x: stage for stage, group in enumerate(groups) for i in group for x in operands(nodes[i])}

    stages = []
    for stage, group in enumerate(groups):
        lines, local, angles = [], set(), set()
        for i in group:
            op, a, _ = nodes[i]
            values = [
                f"Real({nodes[x][1]!r})" if nodes[x][0] == "const" else f"v{x}" if x in local else f"s[{slots.of[x]}]"
                for x in operands(nodes[i])
            ]
            if op not in _EXPRESSIONS and a not in angles:
                angles.add(a)
                lines.append(f"Lanes sin{a}, cos{a}; sin_cos(&{values[0]}, &sin{a}, &cos{a});")
            lines.append(
                f"const Lanes v{i} = {_EXPRESSIONS[op].format(*values) if op in _EXPRESSIONS else op + str(a)};"
            )
            local.add(i)
            if i in results or last_stage[i] > stage:
                lines.append(f"s[{slots.take(i)}] = v{i};")
        read = {x for i in group for x in operands(nodes[i])} - local - results
        slots.free += sorted(slots.of[x] for x in read if last_stage[x] == stage and x in slots.of)
        stages.append(lines)
    return stages
