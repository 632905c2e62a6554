# Python runs this at its start. An editable install points into the working tree; this points it into the copy
# that holds the version being measured. WORKTREES and COPY are set above.
import os
import sys


def moved(path):
    real = os.path.realpath(path)
    if "site-packages" in real or real.startswith(os.path.realpath(sys.base_prefix) + "/lib/"):
        return path
    for top in sorted(WORKTREES, key=len, reverse=True):
        if (real + "/").startswith(top + "/"):
            return COPY + real[len(top):]
    return path


sys.path[:] = [moved(path) for path in sys.path if path != os.path.dirname(__file__)]

# Setuptools installs a finder instead of a path where the project has no `src` folder.
for name, finder in list(sys.modules.items()):
    if name.startswith("__editable___"):
        for package, path in getattr(finder, "MAPPING", {}).items():
            finder.MAPPING[package] = moved(path)
        for paths in getattr(finder, "NAMESPACES", {}).values():
            paths[:] = map(moved, paths)

# The installation may have a module of this name too.
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
