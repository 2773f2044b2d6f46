"""Neural module networks: typed modules, assembled for each question and run in batches."""

from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

# In a checkout, nmn.modules, nmn.layouts and nmn.experiments are the folders beside this one.
if (Path(__file__).parents[1] / "layouts" / "gold.py").is_file():
    __path__.append(str(Path(__file__).parents[1]))

# The public names are those of __init__.pyi. They load on first use, so that commands which need no torch don't wait.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
