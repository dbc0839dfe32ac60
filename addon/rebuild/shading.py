"""Provides each modifier's render materials, and hands them to a mesh that was applied."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.maps.projection import Projection

from ..blender import arrays, window
from ..bump import materials
from ..bump.materials import Recipe
from ..inputs import generated
from ..inputs.evaluated import Evaluated
from ..inputs.recipes import recipes_for
from ..inputs.snapshot import MeshAttribute, Pose, Snapshot
from ..modifier import hidden, modifiers, tables
from ..modifier.engines import MATERIAL_SOCKETS
from ..modifier.hidden import ModifierId, modifier_id
from . import runtime
from .status import State


@dataclass
class Book:
    """What is known of the render materials. Blocks are named by their session_uid."""

    recipes: dict[ModifierId, list[Recipe]] = field(default_factory=dict)
    drawn: set[int] = field(default_factory=set)
    """Those that are up to date with their originals."""
    last_drawn: str = ""
    has_garbage: bool = False
    touched: set[int] = field(default_factory=set)
    """Those that were drawn since the last undo."""
    edited: set[int] = field(default_factory=set)
    """Originals that have changed."""
    leftovers: set[int] = field(default_factory=set)
    """Changed meshes that are, or were, results."""
    last_used: dict[int, list[int]] = field(default_factory=dict)
    """By object. It outlasts the modifier, for a mesh that Blender's own Apply leaves."""


def book() -> Book:
    return runtime.current().front_end(Book)


def provide(modifier: Any, recipes: list[Recipe]) -> None:
    """Gives the modifier up-to-date render materials. It assigns, so renders must leave it out."""
    if not modifiers.has_input(modifier, MATERIAL_SOCKETS[0]):
        return
    before = modifiers.render_materials(modifier)
    book().recipes[modifier_id(modifier)] = recipes
    now = [_material_for(each, modifier, before) for each in recipes]
    book().last_used[modifier.id_data.session_uid] = [each.session_uid for each in now]
    if now != before:
        modifiers.set_render_materials(modifier, now)
        book().has_garbage |= any(before)


def _material_for(recipe: Recipe, modifier: Any, own: list[Any]) -> Any:
    """Equal recipes share a material. One that nothing else uses is drawn over, since another in
    its place would have the whole stack evaluated again."""
    material = next(
        (
            each
            for each in itertools.chain(own, bpy.data.materials)
            if each and materials.is_made_from(each, recipe)
        ),
        None,
    )
    if material and (material.session_uid in book().drawn or material.library):
        return material
    material = material or _spare(recipe, modifier, own)
    material = material or materials.new(recipe, bpy.data.materials.get((book().last_drawn, None)))
    if material.session_uid in book().drawn and materials.set_depth(material, recipe):
        return material
    book().drawn.discard(material.session_uid)
    book().touched.add(material.session_uid)
    materials.draw(material, recipe)
    book().drawn.add(material.session_uid)
    book().last_drawn = material.name
    return material


def _spare(recipe: Recipe, modifier: Any, own: list[Any]) -> Any:
    others = (each for each in modifiers.all_modifiers() if each != modifier)
    for material in filter(None, own):
        if not material.library and materials.original_of(material) == recipe.material:
            is_shared = material.users > 1 and any(
                material in modifiers.render_materials(each) for each in others
            )
            return None if is_shared else material
    return None


def leave_driven(copy: Any) -> None:
    """Takes from a copied modifier the materials that may follow its original's keyframes. They
    would draw that object into the copy's depsgraph, only for it to leave again."""
    if any(each and each.node_tree.animation_data for each in modifiers.render_materials(copy)):
        modifiers.set_render_materials(copy, [])


def provide_unseen() -> None:
    """Looks after the modifiers that the viewport does not evaluate, and so hears no edits of."""
    state = runtime.current()
    for modifier in filter(modifiers.is_readable, modifiers.all_modifiers()):
        if modifier.show_render and state.peek(modifier).state in (State.NEW, State.HIDDEN):
            own = filter(None, modifiers.render_materials(modifier))
            book().drawn -= {each.session_uid for each in own}
            slots = [slot.material for slot in modifier.id_data.material_slots]
            # A render meets the same error, and reports it.
            with suppress(MicrotessError):
                provide(modifier, recipes_for(modifier, modifiers.read_settings(modifier), slots))


def note_edits(edited_materials: set[Any], edited_meshes: set[Any]) -> None:
    """Keeps what has changed for `follow_edits`, which may come after a render."""
    book().edited.update(
        each.session_uid for each in edited_materials if not materials.is_ours(each)
    )
    # An export's copies are to keep the original materials.
    book().leftovers.update(
        each.session_uid
        for each in edited_meshes
        if tables.MARK in each.attributes and not runtime.current().exporting
    )


def follow_edits() -> set[int]:
    """Redraws what was made from edited materials, and adopts new meshes. Returns the objects whose
    results now need other attributes."""
    known = book()
    edited, known.edited = known.edited, set()
    if known.leftovers:
        leftovers, known.leftovers = known.leftovers, set()
        _adopt_leftovers(leftovers)
    needs = {
        each: materials.attributes_of(each)
        for each in (filter(materials.is_ours, bpy.data.materials) if edited else ())
        if getattr(materials.original_of(each), "session_uid", None) in edited
    }
    known.drawn -= {each.session_uid for each in needs}
    objects = set()
    for modifier in modifiers.all_modifiers() if needs else ():
        stale = needs.keys() & set(modifiers.render_materials(modifier))
        if stale and (recipes := known.recipes.get(modifier_id(modifier))):
            # A deleted image or material makes the object dirty anyway.
            with suppress(ReferenceError):
                provide(modifier, recipes)
                if any(materials.attributes_of(each) != needs[each] for each in stale):
                    objects.add(modifier.id_data.session_uid)
    return objects


def prepare(
    at: Evaluated, settings: Settings, snapshot: Snapshot
) -> tuple[dict[str, MeshAttribute], set[str]]:
    """The attribute that picks each face's render material, and the names of those they read."""
    if not modifiers.has_input(at.modifier, MATERIAL_SOCKETS[0]):
        # The materials of a linked file of format 1 have a node that looks for this.
        displaced = MeshAttribute("face", "BOOLEAN", np.ones(snapshot.topology.face_count, bool))
        return {"Microtess Displaced": displaced} if settings.from_material else {}, set()
    marks = marks_of_slots(at, settings, snapshot).take(snapshot.material_indices(), mode="clip")
    if not marks.any():
        return {}, set()
    own = filter(None, modifiers.render_materials(at.modifier))
    needs = set().union(*map(materials.attributes_of, own))
    return {tables.MARK: MeshAttribute("face", "INT8", marks)}, needs


def marks_of_slots(at: Evaluated, settings: Settings, snapshot: Snapshot) -> Array:
    """The value of tables.MARK for each slot. In the viewport, this provides the materials."""
    slots = [materials.original_of(each) for each in snapshot.materials] or [None]
    for index, slot in enumerate(at.obj.original.material_slots[: len(slots)]):
        if slot.link == "OBJECT" and slot.material:
            slots[index] = slot.material
    recipes = recipes_for(at.modifier, settings, slots)
    if not at.is_temporary:
        provide(at.modifier, recipes)
    own, marks = modifiers.render_materials(at.modifier), {}
    for recipe in recipes:
        found = [each is not None and materials.is_made_from(each, recipe) for each in own]
        if any(found):
            marks[recipe.material] = (1 if recipe.height else -1) * (found.index(True) + 1)
        elif recipe.is_applied:
            raise MicrotessError(
                f"The material '{recipe.material.name}' is not set up yet; show the object with it "
                "in the viewport once."
            )
    return np.array([marks.get(each, 0) for each in slots], np.int8)


def cage_attributes(
    needs: set[str],
    at: Evaluated,
    snapshot: Snapshot,
    at_rest: Pose,
    as_rendered: bool,
    projection: Projection | None,
) -> dict[str, MeshAttribute]:
    """Those of the `needs` that are blended from the cage."""
    found = {}
    if tables.GENERATED in needs and snapshot.generated is not None:
        found[tables.GENERATED] = snapshot.generated
    elif tables.GENERATED in needs:
        found[tables.GENERATED] = generated.read(at, at.index, as_rendered, snapshot.pose.positions)
    if tables.PROJECTED in needs and projection:
        found[tables.PROJECTED] = points = projection.points(at_rest.positions)
        for name, way in zip((tables.TURN, tables.RISE), projection.matrix.T, strict=False):
            if name in needs:
                found[name] = np.full(points.shape, (*way, 0), np.float32)
    return {name: MeshAttribute("point", "FLOAT_VECTOR", each) for name, each in found.items()}


def is_for_engine(at: Evaluated) -> bool:
    """Whether a render engine, rather than an exporter or Solid shading, gets this mesh."""
    state = runtime.current()
    if modifier_id(at.modifier) in state.exporting:
        return False
    if not at.is_temporary:
        return window.shows_materials()
    # A script's bake cannot be told from an export, and must not displace again.
    may_bake = bpy.app.is_job_running("OBJECT_BAKE") or (
        modifiers.is_readable(at.modifier) and modifiers.read_value(at.modifier, "from_material")
    )
    return state.rendering or (at.in_render and may_bake)


def disown(mesh: Any) -> None:
    """Lets a copy of a result keep the original materials."""
    if mark := mesh.attributes.get(tables.MARK):
        mesh.attributes.remove(mark)


def adopt(obj: Any, own: list[Any]) -> None:
    """Lets a mesh that was a result render as it did, by materials that are the user's to keep.
    `own` has the render materials of its modifier, as far as they are known."""
    mesh = obj.data
    if tables.MARK not in mesh.attributes:
        return
    marks = np.array(arrays.of_attribute(mesh.attributes[tables.MARK]))
    disown(mesh)
    slots, indices = _without_render_materials(mesh)
    overrides = {
        i: each.material for i, each in enumerate(obj.material_slots) if each.link == "OBJECT"
    }
    for slot in np.unique(indices[marks != 0]).tolist():
        faces = (indices == slot) & (marks != 0)
        kept = _kept(overrides.get(slot) or slots[slot], int(marks[faces][0]), own, mesh)
        if kept and slot not in overrides and np.array_equal(faces, indices == slot):
            slots[slot] = kept
        elif kept:
            indices[faces] = len(slots)
            slots.append(kept)
    # Clearing the slots would also clear the object's.
    while len(mesh.materials) > len(slots):
        mesh.materials.pop()
    for index, material in enumerate(slots if any(slots) else ()):
        if index < len(mesh.materials):
            mesh.materials[index] = material
        else:
            mesh.materials.append(material)
    arrays.set_material_indices(mesh, indices)
    mesh.update()


def _without_render_materials(mesh: Any) -> tuple[list[Any], Array]:
    """The slots, and each face's. A mesh that an engine was shown has some added."""
    slots = [each for each in mesh.materials if not (each and materials.is_ours(each))] or [None]
    originals = [materials.original_of(each) for each in mesh.materials] or [None]
    homes = [
        index if index < len(slots) else slots.index(each) if each in slots else 0
        for index, each in enumerate(originals)
    ]
    indices = arrays.material_indices(mesh)
    return slots, np.array(homes, np.int32).take(indices, mode="clip")


def _kept(original: Any, mark: int, own: list[Any], mesh: Any) -> Any:
    """The user's copy of the render material that a mark stands for, if that can be known."""
    known = own[abs(mark) - 1] if abs(mark) <= len(own) else None
    if known and known.node_tree.nodes and materials.original_of(known) == original:
        return materials.keep(known)
    if mark > 0 or original is None:
        return None
    recipe = Recipe(original, is_applied=True, has_bump=tables.REST_NORMAL in mesh.attributes)
    material = materials.new(recipe)
    materials.draw(material, recipe)
    kept = materials.keep(material)
    bpy.data.materials.remove(material)
    return kept


def _adopt_leftovers(meshes: set[int]) -> None:
    """For the results that Blender's own Apply, Convert or a script has made meshes of."""
    blocks = {each.session_uid: each for each in bpy.data.materials}
    for obj in bpy.data.objects:
        is_new = obj.type == "MESH" and obj.data.session_uid in meshes
        if is_new and not (hidden.is_hidden(obj) or obj.data.library or obj.data.is_editmode):
            adopt(obj, [blocks.get(uid) for uid in book().last_used.get(obj.session_uid, ())])


def tidy() -> None:
    """Call this once after many modifiers were provided for."""
    if book().has_garbage:
        collect_garbage()


def collect_garbage() -> None:
    book().has_garbage = False
    ours = list(modifiers.all_modifiers())
    if all(map(modifiers.is_readable, ours)):
        used = {each for modifier in ours for each in modifiers.render_materials(modifier)}
        # Copies that scripts take from an engine's view have them in their slots.
        used.update(each for mesh in bpy.data.meshes for each in mesh.materials)
        materials.remove_unused(used)


def cut() -> None:
    """Before an undo: empties the materials that were drawn since the last, as a handler may have
    given them pointers to what the undo frees."""
    for material in bpy.data.materials:
        if material.session_uid in book().touched:
            materials.clear(material)
    book().drawn.clear()
    book().touched.clear()
    book().recipes.clear()
