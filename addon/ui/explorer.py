"""The pattern explorer: one patch of the Direct3D 11 tessellator, drawn over the viewport."""

import functools
import math
from typing import Any, ClassVar

import blf
import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from microtess import Pattern, pattern
from microtess.core import Array
from microtess.patterns import drawing
from microtess.patterns.drawing import FACTOR_NAMES, Figure
from microtess.settings import PARTITIONS

from ..blender import window
from ..modifier.group import label
from .widgets import InSidebar

MARGIN = 30
_handlers: list[Any] = []
_cached_pattern = functools.lru_cache(1)(pattern)


def chosen_pattern(options: Any) -> Pattern:
    domain = options.domain
    output = options.line_output if domain == "isoline" else options.output
    return _cached_pattern(domain, getattr(options, domain)[:], options.partition, output)


def _rgb(colour: str) -> tuple[float, ...]:
    return (*(each / 255 for each in bytes.fromhex(colour[1:])), 1)


def _fill(corners: Array, colour: str) -> None:
    if corners.size:
        shader = gpu.shader.from_builtin("UNIFORM_COLOR")
        shader.uniform_float("color", _rgb(colour))
        positions = np.ascontiguousarray(corners.reshape(-1, 2), np.float32)
        batch_for_shader(shader, "TRIS", {"pos": positions}).draw(shader)


def _stroke(lines: Array, colour: str, width: float) -> None:
    """Lines of two or more points each."""
    if lines.size:
        shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
        shader.uniform_float("color", _rgb(colour))
        shader.uniform_float("lineWidth", max(width, 0.5))
        shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
        ends = np.stack([lines[:, :-1], lines[:, 1:]], axis=2).reshape(-1, 2)
        positions = np.ascontiguousarray(np.pad(ends, ((0, 0), (0, 1))), np.float32)
        batch_for_shader(shader, "LINES", {"pos": positions}).draw(shader)


def _write(text: str, centre: Array, degrees: float, size: float) -> None:
    blf.size(0, size)
    blf.color(0, *_rgb(drawing.INK))
    angle = -math.radians(degrees)
    start = complex(-blf.dimensions(0, text)[0] / 2, -0.35 * size) * np.exp(1j * angle)
    blf.enable(0, blf.ROTATION)
    blf.rotation(0, angle)
    blf.position(0, centre[0] + start.real, centre[1] + start.imag, 0)
    blf.draw(0, text)
    blf.disable(0, blf.ROTATION)


def draw_figure(figure: Figure, centre: tuple[float, float], side: float) -> None:
    """In pixels, of which the domain's side takes `side`."""
    left, top, width, height = drawing.FRAME

    def placed(points: Any) -> Array:
        middle = (left + width / 2, top + height / 2)
        return np.asarray(np.subtract(points, middle) * (side, -side) + centre)

    points, thickness = placed(figure.points), side * figure.line_width
    frame = np.array([[0, 0], [1, 0], [1, 1], [0, 0], [1, 1], [0, 1]]) * (width, height)
    turns = np.linspace(0, 2 * np.pi, 13)
    rim = side * figure.point_radius * np.column_stack([np.cos(turns), np.sin(turns)])
    gpu.state.blend_set("ALPHA")
    _fill(placed(np.add(frame, (left, top))), drawing.PAPER)
    _stroke(placed([*figure.outline, figure.outline[0]])[None], drawing.FAINT, 1.5)
    for winding, triangles in figure.triangles.items():
        _fill(points[triangles], drawing.FILLS[winding])
    _stroke(points[figure.edges], drawing.INK, 0.7 * thickness)
    _stroke(placed(figure.arrows), drawing.ARROW, 0.5 * thickness)
    disc = np.stack([0 * rim[1:], rim[:-1], rim[1:]], axis=1)
    _fill(points[:, None, None] + disc, drawing.INK)
    for each in figure.labels:
        _write(each.text, placed(each.centre), each.degrees, 0.8 * side * drawing.TEXT_SIZE)
    gpu.state.blend_set("NONE")


def _draw() -> None:
    context = bpy.context
    # The toolbar, the sidebar and the headers lie over the viewport.
    covered = {each.type: each for each in context.area.regions}
    overlap = context.preferences.system.use_region_overlap
    left, right = (overlap * covered[kind].width for kind in ("TOOLS", "UI"))
    width = context.region.width - left - right
    height = context.region.height - overlap * sum(
        covered[kind].height for kind in ("HEADER", "TOOL_HEADER")
    )
    side = min(np.divide((width - MARGIN, height - MARGIN), drawing.FRAME[2:]))
    if side > MARGIN:
        figure = chosen_pattern(context.window_manager.microtess_explorer).figure
        draw_figure(figure, (left + width / 2, height / 2), side)


def _show(shown: bool) -> None:
    if _handlers and not shown:
        bpy.types.SpaceView3D.draw_handler_remove(_handlers.pop(), "WINDOW")
    elif shown and not _handlers:
        _handlers.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_PIXEL"))
    window.redraw()


def _redraw(_options: Any, _context: Any) -> None:
    window.redraw()


def _choice(name: str, description: str, choices: dict[str, tuple[str, str]], default: str) -> Any:
    items = [(key, *texts) for key, texts in choices.items()]
    return bpy.props.EnumProperty(
        name=name, description=description, items=items, default=default, update=_redraw
    )


def _factors(*default: float) -> Any:
    return bpy.props.FloatVectorProperty(
        name="Factor",
        description="The hardware takes 1 to 64; an edge of 0 culls the patch",
        size=len(default),
        default=default,
        soft_min=0,
        soft_max=64,
        step=5,
        update=_redraw,
    )


class MicrotessExplorer(bpy.types.PropertyGroup):
    pass


_POINTS = {"point": ("Points", "Each point once")}
MicrotessExplorer.__annotations__ = {
    "shown": bpy.props.BoolProperty(
        name="Pattern Explorer",
        description="Show what a GPU's tessellator makes of one patch",
        get=lambda _: bool(_handlers),
        set=lambda _, shown: _show(shown),
    ),
    "domain": _choice(
        "Domain",
        "The kind of patch",
        {
            "tri": ("Triangle", "Three edge factors and one inside"),
            "quad": ("Quad", "Four edge factors and two inside"),
            "isoline": ("Isoline", "A number of lines, and of segments in each"),
        },
        "tri",
    ),
    "partition": _choice(
        "Partition",
        "How an edge is divided",
        {key: (label(key), text) for key, text in PARTITIONS.items()}
        | {"pow2": (label("pow2"), "As Integer: the hardware leaves the rounding to the shader")},
        "fractional_odd",
    ),
    "output": _choice(
        "Output",
        "What the tessellator makes",
        {"cw": ("CW", "Clockwise triangles"), "ccw": ("CCW", "Counter-clockwise ones"), **_POINTS},
        "cw",
    ),
    "line_output": _choice(
        "Output",
        "What the tessellator makes",
        {"line": ("Lines", "Line segments"), **_POINTS},
        "line",
    ),
    "tri": _factors(3, 4.2, 7, 5.6),
    "quad": _factors(3, 4.2, 7, 5, 5.6, 4),
    "isoline": _factors(4, 6.5),
}


class MICROTESS_PT_explorer(InSidebar, bpy.types.Panel):
    bl_label = "Pattern Explorer"
    bl_order = 1
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def draw_header(self, context: Any) -> None:
        self.layout.prop(context.window_manager.microtess_explorer, "shown", text="")

    def draw(self, context: Any) -> None:
        layout, options = self.layout, context.window_manager.microtess_explorer
        layout.row().prop(options, "domain", expand=True)
        layout.prop(options, "partition", text="")
        output = "line_output" if options.domain == "isoline" else "output"
        layout.row().prop(options, output, expand=True)
        column = layout.column(align=True)
        for index, name in enumerate(FACTOR_NAMES[options.domain]):
            text = f"Edge {name}" if "=" in name else name.capitalize()
            column.prop(options, options.domain, index=index, text=text)
        layout.label(text=chosen_pattern(options).summary(), icon="MESH_DATA")


def register() -> None:
    bpy.utils.register_class(MicrotessExplorer)
    bpy.utils.register_class(MICROTESS_PT_explorer)
    bpy.types.WindowManager.microtess_explorer = bpy.props.PointerProperty(type=MicrotessExplorer)


def unregister() -> None:
    _show(False)
    del bpy.types.WindowManager.microtess_explorer
    bpy.utils.unregister_class(MICROTESS_PT_explorer)
    bpy.utils.unregister_class(MicrotessExplorer)
