"""The operators for micro-meshes."""

from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy import props

import microtess
from microtess import MicrotessError, Settings
from microtess.micro.baking import Options
from microtess.settings import BAKE_OPTIONS, MAX_LEVEL, SETTINGS, SHAPING, STORED_TRIANGLES

from ..actions import settling
from ..actions.steps import Steps, naming
from ..inputs import micromeshes
from ..micro import baking, characters, exchange, painting
from ..micro.reports import describe
from ..modifier import modifiers
from .stepping import Importing, Stepping, given_settings, property_for, selected_meshes


class MICROTESS_OT_bake(Stepping, bpy.types.Operator):
    """Bake shape and colour into a micro-mesh, which needs no UVs or textures"""

    bl_idname = "microtess.bake"
    bl_label = "Bake Micro-Mesh"
    __annotations__ = {
        name: property_for(setting)
        for name, setting in ({name: SETTINGS[name] for name in SHAPING} | BAKE_OPTIONS).items()
    }

    def steps(self, context: Any) -> Steps:
        given = given_settings(self, BAKE_OPTIONS)
        high, colour, count, donor = (
            given.pop(name, None) for name in ("high", "color", "cage_triangles", "palette")
        )
        if high and high.type != "MESH":
            raise MicrotessError(f"'{high.name}' is not a mesh; choose another dense mesh.")
        if donor and not (micromeshes.block_of(donor) and micromeshes.block_of(donor)["palettes"]):
            raise MicrotessError(f"'{donor.name}' has no palette; choose a coloured micro-mesh.")
        request = baking.Request(
            options=Options(
                **given,
                palettes=micromeshes.palettes_of(micromeshes.block_of(donor)) if donor else (),
            ),
            high=[high] if high else [],
            colour=colour,
            cage_triangles=count or 0,
            settings=given_settings(self, {name: SETTINGS[name] for name in SHAPING}),
        )
        objects = selected_meshes(context)
        outcomes = yield from baking.bake(
            [each for each in objects if each != high] or objects, request
        )
        for outcome in outcomes:
            report = micromeshes.block_of(outcome.obj)["report"]
            self.report({"INFO"}, f"'{outcome.obj.name}': {'; '.join(describe(report))}.")
            for warning in outcome.warnings:
                self.report({"WARNING"}, f"'{outcome.obj.name}': {warning}")


class MICROTESS_OT_paint(Stepping, bpy.types.Operator):
    """Expand the micro-mesh to a plain mesh, for Vertex Paint and Sculpt Mode"""

    bl_idname = "microtess.paint"
    bl_label = "Paint or Sculpt"
    __annotations__ = {
        "level": props.IntProperty(
            name="Level",
            description="The level to work at; by default the finest that brushes handle well",
            options={"SKIP_SAVE", "HIDDEN"},
        )
    }

    def steps(self, context: Any) -> Steps:
        obj = context.active_object or selected_meshes(context)[0]
        with naming(obj):
            painting.expand(obj, self.level if self.properties.is_property_set("level") else None)
        yield 1


def _canvas(context: Any) -> Any:
    if not painting.is_canvas(context.active_object):
        raise MicrotessError("The active object is no expanded micro-mesh; select one.")
    return context.active_object


class MICROTESS_OT_store_paint(Stepping, bpy.types.Operator):
    """Store the painting and sculpting back into the micro-mesh"""

    bl_idname = "microtess.store_paint"
    bl_label = "Store Changes"

    def steps(self, context: Any) -> Steps:
        return painting.store(_canvas(context))


class MICROTESS_OT_discard_paint(Stepping, bpy.types.Operator):
    """Delete the expanded mesh, and leave the micro-mesh as it was"""

    bl_idname = "microtess.discard_paint"
    bl_label = "Discard Changes"

    def steps(self, context: Any) -> Steps:
        painting.discard(_canvas(context))
        yield 1


_FILE_PROPERTIES = {
    "filepath": props.StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE"}),
    "filter_glob": props.StringProperty(default=f"*{exchange.SUFFIX}", options={"HIDDEN"}),
}


class MICROTESS_OT_import_mtess(Importing, bpy.types.Operator):
    """Load the micro-meshes of a .mtess file"""

    bl_idname = "microtess.import_mtess"
    bl_label = "Import Micro-Mesh"
    __annotations__ = {
        **_FILE_PROPERTIES,
        "level": props.IntProperty(
            name="Level",
            description="The finest level to load",
            default=MAX_LEVEL,
            soft_min=0,
            soft_max=MAX_LEVEL,
            options={"SKIP_SAVE"},
        ),
        "max_triangles": props.IntProperty(
            name="Max Triangles",
            description="A file with more than this is refused",
            default=STORED_TRIANGLES,
        ),
    }

    def load(self, _context: Any, path: Path) -> Steps:
        ours = exchange.load(path, self.level, self.max_triangles)
        for modifier in ours if self.max_triangles != STORED_TRIANGLES else ():
            modifiers.write_values(
                modifier, {"max_triangles": max(self.max_triangles, Settings.max_triangles)}
            )
        return settling.settle(ours)


class MICROTESS_OT_export_mtess(Stepping, bpy.types.Operator):
    """Save the selected objects' micro-meshes as one .mtess file, with their animation"""

    bl_idname = "microtess.export_mtess"
    bl_label = "Export Micro-Mesh"
    bl_options: ClassVar[set[str]] = {"REGISTER"}
    __annotations__ = {
        **_FILE_PROPERTIES,
        "hide_props_region": props.BoolProperty(default=True, options={"HIDDEN"}),
        "check_existing": props.BoolProperty(default=True, options={"HIDDEN"}),
    }

    def check(self, _context: Any) -> bool:
        """So that the file browser warns of the very file that would be replaced."""
        given: str = self.filepath
        self.filepath: str = (
            bpy.path.ensure_ext(given, exchange.SUFFIX) if Path(given).name else given
        )
        return given != self.filepath

    def invoke(self, context: Any, _event: Any) -> set[str]:
        name = context.active_object.name if context.active_object else "untitled"
        self.filepath = self.filepath or bpy.path.clean_name(name) + exchange.SUFFIX
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def steps(self, context: Any) -> Steps:
        selected = selected_meshes(context)
        objects = [each for each in selected if micromeshes.block_of(each)] or selected
        path = Path(bpy.path.ensure_ext(bpy.path.abspath(self.filepath), exchange.SUFFIX))
        models, warnings = yield from characters.read(objects)
        size = microtess.save(path, models)
        warnings += [
            f"'{each.name}' has no micro-mesh, and is left out."
            for each in selected
            if each not in objects
        ]
        for warning in warnings:
            self.report({"WARNING"}, warning)
        self.report({"INFO"}, f"Wrote {size:,} bytes to '{path.name}'.")
        yield 1


class MICROTESS_FH_mtess(bpy.types.FileHandler):
    bl_label = "Micro-Mesh"
    bl_import_operator = MICROTESS_OT_import_mtess.bl_idname
    bl_file_extensions = exchange.SUFFIX

    @classmethod
    def poll_drop(cls, context: Any) -> bool:
        return context.area is not None and context.area.type == "VIEW_3D"


CLASSES = (
    MICROTESS_OT_bake,
    MICROTESS_OT_paint,
    MICROTESS_OT_store_paint,
    MICROTESS_OT_discard_paint,
    MICROTESS_OT_import_mtess,
    MICROTESS_OT_export_mtess,
    MICROTESS_FH_mtess,
)
