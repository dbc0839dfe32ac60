"""Render materials: hidden copies of a result's materials, which render engines get in their place.

A copy does not displace, since the mesh has that already. It shades with the undisplaced surface's
normal and all of the displacement as bump, as Cycles does after dicing. The user's own material
is never changed.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import bpy

from microtess import __version__
from microtess.identity import identity

from ..blender import compat, node_settings
from ..blender.graph import Value
from ..blender.redraw import Redraw, assign
from ..modifier import tables
from . import groups, height
from .copying import ORIGINAL, Copier, Normals, Role
from .height import Height

KEY, ATTRIBUTES = "microtess_recipe", "microtess_attributes"
ENGINES = ("CYCLES", "EEVEE")


@dataclass(frozen=True)
class Recipe:
    """All that a render material is made from."""

    material: Any
    """None for faces that have none."""
    is_applied: bool
    """Whether the mesh has the material's own displacement in it."""
    has_bump: bool
    height: Height | None = None

    @functools.cached_property
    def shape(self) -> str:
        """Equal for recipes that give one material the same nodes, but for the Height's depth."""
        own = self.height and (
            self.height.image.name_full,
            (self.height.uv_map, self.height.is_decoded, self.height.sequence),
            [getattr(self.height.settings, name) for name in height.SHAPING],
            [(name, block.name_full, path) for name, (block, path) in self.height.animated],
        )
        return identity(__version__, self.is_applied, self.has_bump, repr(own))

    @functools.cached_property
    def key(self) -> str:
        """Equal where the depth is too."""
        depth = [getattr(self.height.settings, name) for name in height.DEPTH if self.height]
        return f"{self.shape} {depth}"


def is_ours(material: Any) -> bool:
    return KEY in material


def original_of(material: Any) -> Any:
    """What a render material stands in for. Any other stands for itself."""
    return material.get(ORIGINAL) if material and is_ours(material) else material


def is_made_from(material: Any, recipe: Recipe) -> bool:
    return material.get(KEY) == recipe.key and material.get(ORIGINAL) == recipe.material


def attributes_of(material: Any) -> set[str]:
    """Those of ours that a render material reads."""
    return set(material.get(ATTRIBUTES, "").split())


def new(recipe: Recipe, like: Any = None) -> Any:
    """One to be drawn. That is quicker over a copy of another, `like`, whose nodes mostly serve."""
    name = f".{recipe.material.name[:48] if recipe.material else 'Material'} displaced"
    if not (like and recipe.material and is_ours(like)):
        return compat.new_node_material(name)
    material = like.copy()
    material.name = name
    return material


def set_depth(material: Any, recipe: Recipe) -> bool:
    """Suits a material that is up to date to a recipe which differs only in the Height's depth, as
    while Strength is dragged. Says whether it could."""
    if not recipe.height or material[KEY].split()[0] != recipe.shape:
        return False
    height.set_depth(material.node_tree, recipe.height)
    material[KEY] = recipe.key
    return True


def draw(material: Any, recipe: Recipe) -> None:
    """Makes a render material's nodes and settings those that the recipe gives now."""
    original, graph = recipe.material, Redraw(material.node_tree)
    material[KEY] = recipe.key
    if material.get(ORIGINAL) != original:
        material[ORIGINAL] = original
    if original:
        node_settings.copy_material(original, material)
    tree = compat.shader_tree(original)
    # Only the material's true displacement is left to the engine, and only if the mesh lacks it.
    displaces = tree and not recipe.is_applied and original.displacement_method != "BUMP"
    assign(material, "displacement_method", "DISPLACEMENT" if displaces else "BUMP")
    exported = _copy_nodes(graph, tree, recipe) if tree else _draw_plain(graph, recipe)
    graph.finish()
    assign(exported, "is_active_output", True)
    material[ATTRIBUTES] = " ".join(sorted(_attributes_read(material.node_tree)))
    if graph.is_reshaped:
        graph.arrange()


def _output(graph: Redraw, target: str) -> Any:
    node = graph.claim(f"Output {target}", "ShaderNodeOutputMaterial")
    assign(node, "target", target)
    assign(node, "label", "For exporters" if target == "ALL" else "")
    return node


def _normals(graph: Redraw, recipe: Recipe, offsets: list[Value], rebases: bool) -> Normals:
    """`offsets` are in the world. Unless `rebases`, normal maps add to the bump."""
    base = groups.base_normal(graph)[0]
    rest = groups.rest_normal(graph)[1]
    heights = [each.dot(rest) for each in offsets]
    if not (offsets or recipe.height):
        return Normals(base, base)
    if recipe.height:
        heights.append(height.displacement(graph, recipe.height).dot(rest))
        base += (groups.geometry(graph, "Normal") - base) * height.is_missing(graph, recipe.height)
    share = 1.0 - graph.node("ShaderNodeAttribute", attribute_name=tables.SPARED).output(2)
    heights[-1] = heights[-1] * share
    inputs = {"Height": sum(heights[1:], heights[0]), "Normal": base, "Distance": 1.0}
    bumped = graph.node("ShaderNodeBump", inputs)
    return Normals(bumped, base if rebases else bumped)


def _copy_nodes(graph: Redraw, tree: Any, recipe: Recipe) -> Any:
    """Returns the output that exporters read. It comes first and has the nodes as they were, since
    exporters would take the height behind a Bump node for a normal map."""
    sources = {target: tree.get_output_node(target) for target in ("ALL", *ENGINES)}
    displacing = next(
        (node.inputs["Displacement"] for node in map(sources.get, ENGINES) if node), None
    )

    @functools.cache
    def normals() -> Normals:
        # What a modifier above has applied is in the cage, and so in the base normal.
        method = recipe.material.displacement_method
        bumps = not recipe.height or not (recipe.is_applied or method == "DISPLACEMENT")
        offset = copier.value(displacing, Role.HEIGHT) if bumps and displacing else None
        offsets = [groups.as_vector(offset)] if offset else []
        rebases = not recipe.height or _tiles_like(tree, recipe.height)
        return _normals(graph, recipe, offsets, rebases)

    copier = Copier(tree, graph, normals)
    shading = Role.SURFACE if recipe.has_bump else Role.PLAIN
    outputs = {}
    for target, source in sources.items():
        outputs[target] = output = _output(graph, target)
        for socket in source.inputs if source else ():
            role = shading if socket.name == "Surface" and target != "ALL" else Role.PLAIN
            is_used_up = socket.name == "Displacement" and (
                recipe.is_applied or recipe.material.displacement_method == "BUMP"
            )
            if not is_used_up and (value := copier.value(socket, role)):
                graph.feed(output.inputs[socket.name], value)
    for node in tree.nodes:
        if node.type == "OUTPUT_AOV":
            copier.copy(node, shading)
    # A bake writes to the active image.
    if (active := tree.nodes.active) and active.type == "TEX_IMAGE":
        target = copier.copy(active, Role.PLAIN)
        assign(target, "select", True)
        assign(graph.tree.nodes, "active", target)
    return outputs["ALL"]


def _draw_plain(graph: Redraw, recipe: Recipe) -> Any:
    """What engines make of a material without nodes, or of none. Returns the exporters' output."""
    original, outputs = recipe.material, []
    colour = tuple(original.diffuse_color) if original else (0.8, 0.8, 0.8, 1.0)
    for target in ("ALL", *ENGINES):
        inputs: dict[str, Any] = {}
        if target != "ALL":
            inputs["Normal"] = _normals(graph, recipe, [], rebases=True).shading
        if target == "CYCLES" and compat.PLAIN_IS_DIFFUSE:
            shader = graph.node("ShaderNodeBsdfDiffuse", inputs | {"Color": colour})
        else:
            inputs["Base Color"] = colour
            if original:
                inputs |= {"Metallic": original.metallic, "Roughness": original.roughness}
            shader = graph.node("ShaderNodeBsdfPrincipled", inputs)
        outputs.append(_output(graph, target))
        graph.connect(outputs[-1], {"Surface": shader})
    return outputs[0]


def _trees(tree: Any) -> Iterator[Any]:
    """A tree and all groups within it."""
    yield tree
    for inner in {node.node_tree for node in tree.nodes if getattr(node, "node_tree", None)}:
        yield from _trees(inner)


def _attributes_read(tree: Any) -> set[str]:
    nodes = (node for each in _trees(tree) for node in each.nodes if node.type == "ATTRIBUTE")
    return {node.attribute_name for node in nodes} & set(tables.SHADING_ATTRIBUTES)


def _tiling(node: Any) -> float:
    """How often the Mapping nodes before a node repeat its texture."""
    feeders = [link.from_node for socket in node.inputs for link in socket.links]
    own = abs(node.inputs["Scale"].default_value[0]) if node.type == "MAPPING" else 1.0
    return own * max(map(_tiling, feeders), default=1.0)


def _tiles_like(tree: Any, own: Height) -> bool:
    """Whether the normal maps lie as the Height does, and so show the same relief. One that repeats
    at another rate, like gravel on a landscape, has detail of its own."""
    maps = (node for each in _trees(tree) for node in each.nodes if node.type == "NORMAL_MAP")
    scale = abs(own.settings.uv_scale[0])
    return own.settings.projection == "uv" and all(
        math.isclose(_tiling(each), scale, rel_tol=1e-3) for each in maps
    )


def keep(material: Any) -> Any:
    """A copy of a render material that is the user's own, for a mesh that was applied."""
    kept = material.copy()
    kept.name = material.name.removeprefix(".").rsplit(" displaced", 1)[0] + " displaced"
    for name in (KEY, ORIGINAL, ATTRIBUTES):
        kept.pop(name, None)
    # These would follow a modifier that is gone.
    animation = kept.node_tree.animation_data
    for curve in list(animation.drivers) if animation else ():
        if any(
            each.targets[0].data_path.startswith("modifiers") for each in curve.driver.variables
        ):
            animation.drivers.remove(curve)
    return kept


def clear(material: Any) -> None:
    """Cuts all of a render material's pointers. It must be drawn again before it is used."""
    material.node_tree.animation_data_clear()
    material.node_tree.nodes.clear()
    material.pop(ORIGINAL, None)


def remove_unused(used: Iterable[Any]) -> None:
    """Removes the render materials but these, and the groups that only they had."""
    used = set(used)
    unused = [each for each in bpy.data.materials if is_ours(each) and each not in used]
    doomed = [each for each in unused if not each.library]
    while doomed:
        bpy.data.batch_remove(doomed)
        doomed = [
            each
            for each in bpy.data.node_groups
            if (ORIGINAL in each or groups.BUILT_BY in each) and not (each.users or each.library)
        ]
