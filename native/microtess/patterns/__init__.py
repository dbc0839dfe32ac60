"""The bare Direct3D 11 tessellator."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..settings import SETTINGS
from .drawing import FACTOR_NAMES, Figure, as_svg, figure

FACTOR_COUNTS = {domain: len(names) for domain, names in FACTOR_NAMES.items()}
INDEX_COUNTS = {"cw": 3, "ccw": 3, "line": 2, "point": 1}


@dataclass(frozen=True)
class Pattern:
    """What a GPU makes of one patch, with the arguments that it was made from."""

    points: Array
    """N x 2 floats in 0..1."""
    primitives: Array
    """M x 3, M x 2 or M x 1 indices."""
    domain: str
    factors: tuple[float, ...]
    partition: str
    output: str

    def summary(self) -> str:
        """How many points and primitives there are."""
        counts = {"point": len(self.points)}
        if self.output != "point":
            counts["line" if self.output == "line" else "triangle"] = len(self.primitives)
        if not len(self.points):
            return "culled: an edge factor is not above 0"
        return ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())

    @functools.cached_property
    def figure(self) -> Figure:
        return figure(self)

    def svg(self) -> str:
        """A picture of it, with its factors, winding and counts."""
        return as_svg(self.figure, f"{self.domain}, {self.partition}: {self.summary()}")

    def _repr_svg_(self) -> str:
        return self.svg()


def pattern(
    domain: str, factors: ArrayLike, partition: str = "integer", output: str = "cw"
) -> Pattern:
    """The points and primitives that a GPU makes from these edge and inside factors.

    Isolines have no winding, so for them the default output gives lines.
    """
    if domain not in FACTOR_COUNTS:
        raise MicrotessError(f"domain must be tri, quad or isoline, not {domain!r}.")
    if domain == "isoline" and output == "cw":
        output = "line"
    outputs = ("line", "point") if domain == "isoline" else ("cw", "ccw", "point")
    if output not in outputs:
        raise MicrotessError(f"output for {domain} must be {' or '.join(outputs)}, not {output!r}.")
    values = core.as_array(factors, np.float32, (FACTOR_COUNTS[domain],), "the factors")
    partition = SETTINGS["partition"].checked(partition)
    points = np.empty((core.constant("pattern_points"), 2), np.float32)
    indices = np.empty(core.constant("pattern_indices"), np.int32)
    counts = core.ffi.new("int32_t[2]")
    status = core.library().mt_pattern(
        core.constant(domain),
        core.constant(partition),
        core.constant(output),
        core.pointer(values),
        core.pointer(points),
        counts,
        core.pointer(indices),
        counts + 1,
    )
    core.check(status, "pattern")
    primitives = indices[: counts[1]].reshape(-1, INDEX_COUNTS[output])
    return Pattern(
        points[: counts[0]].copy(),
        primitives.copy(),
        domain,
        tuple(values.tolist()),
        partition,
        output,
    )


def process_factors(
    edges: ArrayLike,
    partition: str = "integer",
    inside: str = "average",
    scales: Sequence[float] | Array = (1.0,),
) -> tuple[Array, Array]:
    """HLSL's Process*TessFactors for 3 or 4 edges; two scales give a quad two inside axes.

    Returns the rounded edge and inside factors, and the unrounded inside ones.
    """
    values = core.as_array(edges, np.float32, (-1,), "the edges")
    axes = core.as_array(scales, np.float32, (-1,), "the scales")
    if (len(values), len(axes)) not in ((3, 1), (4, 1), (4, 2)):
        raise MicrotessError("Give 3 edges with one scale, or 4 edges with one or two.")
    rounded = np.empty(2 * len(values) - 2, np.float32)
    unrounded = np.empty(len(values) - 2, np.float32)
    core.library().mt_process_factors(
        len(values),
        len(axes),
        core.constant(SETTINGS["partition"].checked(partition)),
        core.constant(SETTINGS["inside"].checked(inside)),
        *map(core.pointer, (values, axes, rounded, unrounded)),
    )
    return rounded, unrounded
