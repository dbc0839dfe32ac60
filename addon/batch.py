"""The command as a script: blender --background --python batch.py -- tessellate IN -o OUT"""

import importlib
import importlib.util
import sys

import bpy

# With the bpy module, this exists only once that is imported.
import addon_utils  # isort: skip


def _find_addon() -> str | None:
    for module in addon_utils.modules():
        if module.__name__.startswith("bl_ext.") and module.__name__.endswith(".microtess"):
            return (
                module.__name__ if addon_utils.enable(module.__name__, default_set=True) else None
            )
    return "microtess_addon" if importlib.util.find_spec("microtess_addon") else None


def main() -> int:
    name = _find_addon()
    if name is None:
        print(
            "microtess: error: The add-on is not installed; run "
            "'blender --command extension install-file -r user_default -e ZIP' with its zip.",
            file=sys.stderr,
        )
        return 1
    bpy.context.preferences.use_preferences_save = False
    importlib.import_module(name).register()
    arguments = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    status = int(importlib.import_module(f"{name}.command").main(arguments))
    if not bpy.app.binary_path:
        importlib.import_module("microtess.command.launch").exit_module(status)
    return status


if __name__ == "__main__":
    sys.exit(main())
