import sys

EXTENSION = "bl_ext.user_default.microtess"

# In a real Blender the add-on is the installed extension; the tests know it by pip's name.
if EXTENSION in sys.modules:
    for name, module in list(sys.modules.items()):
        if name.startswith(EXTENSION):
            sys.modules[name.replace(EXTENSION, "microtess_addon")] = module
