"""The command line, the config, the sweep and the run store."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

__version__ = "0.3.0"
INSTALL_ROOT = Path(__file__).resolve().parent.parent


def _pin_our_packages() -> None:
    # Ray and PYTHONPATH can put the user's folder first on the import path, and `analysis` is a common name.
    for name in ("providers", "suites", "analysis"):
        spec = PathFinder.find_spec(name, [str(INSTALL_ROOT)])
        if name not in sys.modules and spec and spec.loader:
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])


_pin_our_packages()
