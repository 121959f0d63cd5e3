"""A pickle's bytes, checked before the unpickler gets them: it allocates and nests whatever a file claims."""

import io
import pickletools
from pathlib import Path
from typing import Any

from ...core.errors import InputError

_MAX_OPCODES = 5_000_000
_MAX_NESTING = 100  # of tuples: hashing one recurses in C, with no limit on depth
_PUTS, _GETS = ("MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"), ("GET", "BINGET", "LONG_BINGET")


class CheckedStream:
    """The check runs no further ahead than the reader, because joblib puts raw arrays between the opcodes."""

    def __init__(self, data: bytes, file: Path, start: int = 0, count: int = 0) -> None:
        self.data, self.file, self.count = data, file, count
        self._given, self._checked = io.BytesIO(data), io.BytesIO(data)
        self._given.seek(self._checked.seek(start))
        self._opcodes = pickletools.genops(self._checked)
        # The unpickler's stack and memo, with each value standing as the depth of the tuples in it.
        self._stack: list[int] = []
        self._marks = [0]
        self._memo: dict[int, int] = {}

    @property
    def position(self) -> int:
        return self._given.tell()

    def read(self, size: int, /) -> bytes:
        return self._after_check(self._given.read(size))

    def readline(self) -> bytes:
        return self._after_check(self._given.readline())

    def raw(self, size: int) -> bytes:
        """The next bytes, which are no opcodes."""
        if self._checked.tell() != self.position or not 0 <= size <= len(self.data) - self.position:
            raise ValueError("an array is cut short")
        self._checked.seek(size, io.SEEK_CUR)
        return self._given.read(size)

    def _after_check(self, data: bytes) -> bytes:
        end = self.position
        while self._checked.tell() < end:
            opcode, argument, _ = next(self._opcodes)
            self.count += 1
            if self.count > _MAX_OPCODES:
                raise InputError(
                    f"{self.file} holds more than the limit of {_MAX_OPCODES:,} loose values; store the frames as "
                    "whole NumPy arrays."
                )
            if opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(self.data):
                raise ValueError("it claims more data than it has")
            self._follow(opcode, argument)
        return data

    def _follow(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        name, taken, stack = opcode.name, opcode.stack_before, self._stack
        if name == "MARK":
            self._marks.append(len(stack))
        elif name in _PUTS:
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in _GETS:
            stack.append(self._memo[argument])
        elif not taken:
            stack += [0] * len(opcode.stack_after)
        else:
            marked = pickletools.markobject in taken
            first = self._marks.pop() - taken.index(pickletools.markobject) if marked else len(stack) - len(taken)
            depth = max(stack[first:], default=0) + name.startswith("TUPLE")
            if first < self._marks[-1] or depth > _MAX_NESTING:
                raise ValueError("its values are nested wrongly or too deeply")
            stack[first:] = [depth] * len(opcode.stack_after)
