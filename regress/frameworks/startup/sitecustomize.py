"""Python imports this as it starts, in each process of a simulated command. It then gives way to the user's own."""

import importlib
import os
import sys

import regress_simulated_gpu

regress_simulated_gpu.install()

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
this_module = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
finally:
    # If there is no other, `site` expects the ImportError and ignores it.
    sys.modules.setdefault(__name__, this_module)
