"""The node group that is loaded from a file is the one that the code builds."""

import bpy
import numpy as np
import pytest

from microtess_addon.modifier import group, ready_made
from microtess_addon.modifier.swap import FAILURE_MATERIAL
from support.scenes import primitive

pytestmark = pytest.mark.skipif(not ready_made.IS_USABLE, reason="needs Blender 4.5")
# The last is only about curves, and Blender 5 gives it another value in older files.
IGNORED = {*bpy.types.Node.bl_rna.properties.keys(), "realize_to_point_domain"}
OF_ITEMS = ("name", "identifier", "socket_type", "description", "default_value", "subtype")
OF_ITEMS += ("min_value", "max_value", "hide_in_modifier", "default_closed", "in_out")


def plain(value):
    if isinstance(value, bpy.types.NodeTree):
        return described(value)
    if isinstance(value, bpy.types.bpy_prop_collection):
        return [(each.name, each.description) for each in value if hasattr(each, "description")]
    return getattr(value, "name", None) or np.array(value).tolist()


def described(tree):
    """Nodes go by their place in the tree, since their names are those of a Blender's version."""
    nodes = sorted(tree.nodes, key=lambda each: each.location[:])
    feeders = {}
    for link in tree.links:
        source = nodes.index(link.from_node), link.from_socket.name
        feeders.setdefault(link.to_socket, []).append(source)
    items = [
        [each.parent.name, *(plain(getattr(each, name, None)) for name in OF_ITEMS)]
        for each in tree.interface.items_tree
    ]
    return items, [
        (
            node.bl_idname,
            [
                plain(getattr(node, name))
                for name, kind in node.bl_rna.properties.items()
                if name not in IGNORED
                and (kind.type in ("ENUM", "BOOLEAN") or name in ("node_tree", "enum_items"))
            ],
            [
                sorted(feeders.get(each, ())) or plain(getattr(each, "default_value", None))
                for each in node.inputs
                if each.enabled
            ],
        )
        for node in nodes
    ]


def test_the_file_is_current():
    loaded, built = ready_made.load(), group.build()
    assert loaded[group.SOCKETS_KEY].to_dict() == built[group.SOCKETS_KEY].to_dict()
    assert described(loaded) == described(built), "run: python -m tools.node_group"


def test_it_leaves_no_trace_of_where_it_came_from(tmp_path):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    for _ in range(2):
        primitive("cube")
        bpy.ops.microtess.add(factor=2)
        tree = group.shared_group()
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"), compress=False)
        assert not bpy.data.libraries
        assert ready_made.PATH.name.encode() not in (tmp_path / "a.blend").read_bytes()
        assert sum(each.name.startswith(FAILURE_MATERIAL) for each in bpy.data.materials) == 1
        bpy.ops.microtess.remove()
        assert not tree.use_fake_user
        bpy.data.node_groups.remove(tree)
