"""`microtess pattern`, which needs no Blender."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ..errors import MicrotessError
from ..patterns import FACTOR_COUNTS, INDEX_COUNTS, pattern
from ..settings import PARTITIONS
from ..writing import write_whole
from .usage import Parser, UsageError

SUMMARY = "draw a pattern of the Direct3D 11 tessellator as SVG"


def _parser() -> Parser:
    parser = Parser(prog="microtess pattern", description=SUMMARY)
    add = parser.add_argument
    add("domain", choices=list(FACTOR_COUNTS), type=str.lower)
    add(
        "factors",
        nargs="+",
        type=float,
        metavar="FACTOR",
        help="edges, then insides: 4 for tri, 6 for quad, 2 for isoline; or one for all",
    )
    add("-o", "--output", required=True, type=Path, metavar="OUT.svg")
    add(
        "--partition",
        choices=list(PARTITIONS),
        default="integer",
        type=lambda text: text.lower().replace("-", "_"),
    )
    add(
        "--primitive",
        choices=list(INDEX_COUNTS),
        default="cw",
        type=str.lower,
        help="triangles of that winding, lines or points",
    )
    add("--json", action="store_true", help="print a summary as one line of JSON")
    return parser


def main(argv: Sequence[str]) -> int:
    started = time.perf_counter()
    try:
        arguments = _parser().parse_args(argv)
        count, factors = FACTOR_COUNTS[arguments.domain], arguments.factors
        if len(factors) not in (1, count):
            raise UsageError(
                f"The {arguments.domain} domain takes {count} factors, or one for all, "
                f"not {len(factors)}."
            )
        if arguments.output.suffix.lower() != ".svg":
            raise UsageError("The output must be an .svg file.")
        try:
            made = pattern(
                arguments.domain,
                factors * (count // len(factors)),
                arguments.partition,
                arguments.primitive,
            )
        except MicrotessError as error:
            raise UsageError(str(error).replace("output", "--primitive", 1)) from None
        write_whole(arguments.output, made.svg().encode())
    except SystemExit:
        return 0
    except (UsageError, MicrotessError) as error:
        print(f"microtess: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    primitives, points = made.primitives, len(made.points)
    print(
        f"{points:,} points, {len(primitives):,} primitives -> {arguments.output}", file=sys.stderr
    )
    if arguments.json:
        summary = {
            "triangles": len(primitives) * (primitives.shape[1] == 3),
            "vertices": points,
            "primitives": len(primitives),
            "seconds": round(time.perf_counter() - started, 3),
            "warnings": [],
        }
        print(json.dumps(summary), flush=True)
    return 0
