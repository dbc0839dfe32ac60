"""Turns expressions without placeholders into the core's instructions."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..keys import Keyed
from .expressions import ZERO, Expr, ordered
from .intervals import Interval
from .leaves import Attribute

# The columns of a row of mt_instruction.
OPTIONS, ARGUMENTS, TARGETS, COLUMNS = 1, 5, 13, 21
MOST_INSTRUCTIONS = 200_000
LARGEST_OUTPUT = 1e15
ELEMENTS = {"point": "on_points", "face": "on_faces", "corner": "on_corners"}


@dataclass(frozen=True, eq=False)
class Program(Keyed):
    """The fields of mt_program_desc, but for the images."""

    instructions: Array
    constants: Array
    tables: Array
    inputs: tuple[tuple[str, Array], ...]
    """Each with its domain."""
    register_count: int
    offset_instruction_count: int
    outputs: tuple[int, ...]
    ranges: tuple[Interval, ...]
    """Of the height, and of the vector's components."""
    detail: int

    def create(self, sizes: Mapping[str, int], images: Sequence[Mapping[str, Any]] = ()) -> Any:
        """The core's program, for a cage with these numbers of elements in each domain. `images`
        have the fields of mt_image; the caller keeps their maps alive."""
        lib, handle = core.library(), core.ffi.new("mt_program **")
        if any(values.shape != (sizes[domain],) for domain, values in self.inputs):
            raise MicrotessError("The program's attributes belong to another mesh.")
        inputs = core.ffi.new(
            "mt_input[]",
            [
                (core.constant(ELEMENTS[domain]), core.pointer(values))
                for domain, values in self.inputs
            ],
        )
        maps = core.ffi.new("mt_image[]", list(images))
        description = core.new(
            "mt_program_desc",
            instructions=core.pointer(self.instructions),
            constants=core.pointer(self.constants),
            tables=core.pointer(self.tables),
            inputs=inputs,
            images=maps,
            instruction_count=len(self.instructions),
            constant_count=len(self.constants),
            table_size=len(self.tables),
            input_count=len(inputs),
            image_count=len(maps),
            register_count=self.register_count,
            offset_instruction_count=self.offset_instruction_count,
            outputs=self.outputs,
            low=[low for low, _ in self.ranges],
            high=[high for _, high in self.ranges],
            detail=self.detail,
        )
        core.check(lib.mt_program_create(description, handle), "program")
        borrowed = self, inputs, maps
        return core.ffi.gc(handle[0], lambda made, _=borrowed: lib.mt_program_free(made))


@functools.cache
def _code(operation: str) -> int:
    return core.constant(f"op_{operation}")


class _Assembler:
    """Gives each value a register from its instruction to its last use."""

    def __init__(self, steps: list[Expr], outputs: list[Expr]) -> None:
        self.rows: list[list[int]] = []
        self.constants: dict[Expr, int] = {}
        self.tables = bytearray()
        self.inputs: dict[tuple[Attribute, int], int] = {}
        self.register_count = 0
        self._registers: dict[Expr, int] = {}
        self._free: list[int] = []
        self._uses = Counter([*outputs, *(each for step in steps for each in step.arguments)])
        self._parts: dict[Expr, list[Expr]] = {}
        for step in steps:
            if step.operation == "part":
                self._parts.setdefault(step.arguments[0], []).append(step)

    def operand(self, value: Expr) -> int:
        if value.is_constant:
            return ~self.constants.setdefault(value, len(self.constants))
        return self._registers[value]

    def _options(self, step: Expr) -> Sequence[int]:
        if step.operation == "table":
            start, size = len(self.tables) // 4, len(step.options[0]) // 4
            self.tables += step.options[0]
            return start, size
        if step.operation in ("input", "slope") and isinstance(step.options[0], tuple):
            number = self.inputs.setdefault(step.options[0], len(self.inputs))
            return core.constant("own_inputs") + number, *step.options[1:]
        return step.options

    def _allocate(self, value: Expr) -> int:
        if not self._free:
            self._free.append(self.register_count)
            self.register_count += 1
        self._registers[value] = self._free.pop()
        return self._registers[value]

    def add(self, step: Expr) -> None:
        if step.operation in ("constant", "part"):
            return
        row = [_code(step.operation)] + [0] * (TARGETS - 1) + [-1] * (COLUMNS - TARGETS)
        options = self._options(step)
        row[OPTIONS : OPTIONS + len(options)] = options
        row[ARGUMENTS : ARGUMENTS + len(step.arguments)] = map(self.operand, step.arguments)
        for result in self._parts.get(step, [step]):
            row[TARGETS + (0 if result is step else result.options[0])] = self._allocate(result)
        self.rows.append(row)
        for argument in step.arguments:
            self._uses[argument] -= 1
            if not self._uses[argument] and not argument.is_constant:
                self._free.append(self._registers[argument])


def _padded(low: float, high: float) -> Interval:
    """Finite, and with room for the core's rounding."""
    low, high = np.clip((low, high), -LARGEST_OUTPUT, LARGEST_OUTPUT).tolist()
    return low - 1e-5 * abs(low), high + 1e-5 * abs(high)


def assemble(
    outputs: Sequence[Expr], ranges: Sequence[Interval] | None = None, detail: Expr = ZERO
) -> Program:
    """`outputs` are a height and a vector's components. `ranges` may be tighter than their own."""
    steps = ordered([*outputs, detail])
    for_offset = len(ordered(outputs))
    assembler = _Assembler(steps, [*outputs, detail])
    for step in steps[:for_offset]:
        assembler.add(step)
    offset_instruction_count = len(assembler.rows)
    for step in steps[for_offset:]:
        assembler.add(step)
    if len(steps) > MOST_INSTRUCTIONS or assembler.register_count > core.constant("max_registers"):
        raise MicrotessError("The displacement has too many nodes to evaluate; simplify it.")
    *operands, detail_operand = map(assembler.operand, [*outputs, detail])
    return Program(
        instructions=np.array(assembler.rows, np.int32).reshape(-1, COLUMNS),
        constants=np.array([each.low for each in assembler.constants], np.float32),
        tables=np.frombuffer(bytes(assembler.tables), np.float32),
        inputs=tuple(
            (attribute.domain, np.ascontiguousarray(attribute.values[:, column], np.float32))
            for attribute, column in assembler.inputs
        ),
        register_count=assembler.register_count,
        offset_instruction_count=offset_instruction_count,
        outputs=tuple(operands),
        ranges=tuple(_padded(*each) for each in ranges or [(x.low, x.high) for x in outputs]),
        detail=detail_operand,
    )


def evaluate(value: Expr, positions: ArrayLike = ((0, 0, 0),), job: Any = None) -> Array:
    """An expression of the position alone, without placeholders, at some points."""
    points = core.as_array(positions, np.float32, (-1, 3), "the positions")
    outputs = np.empty((len(points), 4), np.float32)
    status = core.library().mt_program_run(
        assemble([value, ZERO, ZERO, ZERO]).create({}),
        core.pointer(points),
        len(points),
        job or core.new_job(),
        core.pointer(outputs),
    )
    core.check(status, "program")
    return outputs[:, 0]
