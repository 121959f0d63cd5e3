"""A program as C++: straight-line code on SIMD vectors, for `csrc/kernel.cc`."""

import itertools

from ._graph import Program, operands

# A compiler's time grows faster than a function's length, so long programs are cut into stages. Values that outlive
# their stage go through an array of slots, which costs no more than the spills that they would have been.
_STAGE = 600

_EXPRESSIONS = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "neg": "-{}", "reciprocal": "Real(1) / {}"}


class _Emitter:
    """Values that cross from one function to another live in an array of slots, `s`. Inputs come first, in order."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program, self.nodes, self.lanes = program, program.nodes, lanes
        self.results = {i for output in program.outputs for i in output}
        self.starts = [0, *itertools.accumulate(program.input_sizes)]
        self.slot = {i: self.starts[a] + b for i, (op, a, b) in self.nodes.items() if op == "input"}
        self.slot_count = self.starts[-1] + lanes
        self.free: list[int] = []
        self.definitions: list[str] = []
        self.body: list[str] = []

    def reserve(self, count: int) -> int:
        self.slot_count += count
        return self.slot_count - count

    def constants(self) -> None:
        lines = []
        for i in sorted(i for i in self.results if self.nodes[i][0] == "const"):
            self.slot[i] = self.reserve(1)
            lines.append(f"s[{self.slot[i]}] = Splat({self.nodes[i][1]!r});")
        self.definitions.append(_function("static void prepare(Lanes* s)", lines))

    def loads(self) -> None:
        """Only the tiles that hold a column in use."""
        for k, width in enumerate(self.program.input_sizes):
            used = [column for op, tensor, column in self.nodes.values() if op == "input" and tensor == k]
            for first in _cover(used, self.lanes, width):
                self.body.append(f"load(arrays[{k}] + row * {width}, left, {width}, {first}, s + {self.starts[k]});")

    def arithmetic(self) -> None:
        """All sines come first, in one loop: a call amid the arithmetic would spill every register."""
        nodes = self.nodes
        angles = sorted({a for op, a, _ in nodes.values() if op in ("sin", "cos")})
        first = self.reserve(3 * len(angles))
        triple = {angle: first + 3 * k for k, angle in enumerate(angles)}
        self.slot |= {i: triple[a] + 1 + (op == "cos") for i, (op, a, _) in nodes.items() if op in ("sin", "cos")}
        early = set(angles)
        for i in reversed(nodes):
            if i in early:
                early.update(operands(nodes[i]))

        work = [i for i, node in nodes.items() if node[0] in _EXPRESSIONS]
        late = [i for i in work if i not in early]
        stages = [[i for i in work if i in early], *(late[k : k + _STAGE] for k in range(0, len(late), _STAGE))]
        last_stage = {x: k for k, stage in enumerate(stages) for i in stage for x in operands(nodes[i])}
        for k, stage in enumerate(stages):
            lines, local = [], set(stage)
            for i in stage:
                values = [self._value(x, local) for x in operands(nodes[i])]
                lines.append(f"const Lanes v{i} = {_EXPRESSIONS[nodes[i][0]].format(*values)};")
                if i in self.results or last_stage.get(i, k) > k:
                    self.slot[i] = self.free.pop() if self.free else self.reserve(1)
                    lines.append(f"s[{self.slot[i]}] = v{i};")
            self.body.append(f"stage{k}(s);")
            if k == 0:
                lines += [f"s[{triple[angle]}] = {self._value(angle, local)};" for angle in angles]
                self.body.append(f"sin_cos(s + {first}, {len(angles)});")
            self.definitions.append(_function(f"NOINLINE void stage{k}(Lanes* __restrict s)", lines))
            read = {x for i in stage for x in operands(nodes[i])} - local - self.results
            self.free += sorted(self.slot[x] for x in read if last_stage[x] == k and x in self.slot)

    def stores(self) -> None:
        for k, output in enumerate(self.program.outputs, len(self.program.input_sizes)):
            width = len(output)
            source = [self.slot[i] for i in output] + [0] * (self.lanes - width)
            starts = _cover([j for j, i in enumerate(output) if self.nodes[i][:2] != ("const", 0)], self.lanes, width)
            if len(starts) * self.lanes > 0.6 * width:  # too few zeros to repay clearing the block first
                starts = _cover(list(range(width)), self.lanes, width)
            for name, table in (("source", source), ("starts", starts or [0])):
                self.definitions.append(f"static const int {name}{k}[] = {{{','.join(map(str, table))}}};")
            self.body.append(
                f"store(arrays[{k}] + row * {width}, left, {width}, s, source{k}, starts{k}, {len(starts)});"
            )

    def _value(self, i: int, local: set[int]) -> str:
        if self.nodes[i][0] == "const":
            return f"Real({self.nodes[i][1]!r})"
        return f"v{i}" if i in local else f"s[{self.slot[i]}]"


def emit_cpp(program: Program, lanes: int) -> str:
    emitter = _Emitter(program, lanes)
    emitter.constants()
    emitter.loads()
    emitter.arithmetic()
    emitter.stores()

    columns = sum(program.input_sizes) + sum(map(len, program.outputs))
    cost = (len(program.nodes) + 12 * columns) // lanes + 1
    sizes = f"constexpr int kSlots = {emitter.slot_count}, kCost = {cost};"
    evaluate = _function("static void evaluate(Real* const* arrays, Index row, Index left, Lanes* s)", emitter.body)
    return "\n".join([sizes, *emitter.definitions, evaluate])


def _cover(columns: list[int], size: int, width: int) -> list[int]:
    """The starts of the fewest tiles of `size` that hold the sorted `columns`, inside the row if it is wide enough."""
    starts: list[int] = []
    for column in columns:
        if not starts or column >= starts[-1] + size:
            starts.append(max(0, min(column, width - size)))
    return starts


def _function(head: str, lines: list[str]) -> str:
    return "\n  ".join([head + " {", *lines]) + "\n}"
