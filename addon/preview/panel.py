"""The preview's part of the sidebar."""

from typing import Any

import bpy

from ..modifier import modifiers
from ..ui.widgets import InSidebar, draw_message, length
from . import session


class MICROTESS_PT_preview(InSidebar, bpy.types.Panel):
    bl_parent_id = "MICROTESS_PT_main"
    bl_label = "GPU Preview"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return session.is_on() or modifiers.main_modifier(context.active_object) is not None

    def draw_header(self, context: Any) -> None:
        self.layout.prop(context.window_manager, "microtess_preview", text="")

    def draw(self, context: Any) -> None:
        layout, options, current = self.layout, context.window_manager, session.current()
        column = layout.column()
        column.active = current is not None
        column.row().prop(options, "microtess_preview_shading", expand=True)
        column.prop(options, "microtess_preview_follows")
        if current is None:
            return
        modifier = modifiers.main_modifier(context.active_object)
        entry, box = modifier and current.renderer.entry_of(modifier), layout.box()
        triangles = sum(each.triangles for each in current.renderer.entries.values() if each.mesh)
        figures = box.column(align=True)
        figures.label(text=f"{triangles:,} triangles drawn", icon="MESH_DATA")
        figures.label(text=f"{current.milliseconds:,.1f} ms a frame", icon="TIME")
        if entry and entry.mesh and entry.density_range:
            fine, coarse = (length(context, each) for each in entry.density_range)
            figures.label(text=f"Red {fine}, blue {coarse}", icon="COLOR")
        if entry and entry.fallback_reason:
            draw_message(box, context, f"{entry.fallback_reason} This is the real mesh.", "INFO")
        elif entry and entry.mesh and (plan := entry.mesh.plan) and plan.density_scale < 1:
            share = f"The budget lowers the density to {plan.density_scale:.0%}."
            draw_message(box, context, share, "INFO")
