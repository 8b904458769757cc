"""Python imports the compiled extension of this name instead, wherever that has been built.

This file lets tools that read only Python sources, such as import-linter, see the module.
"""

raise ImportError("gconv's extension module is not built. Run `pip install .` or scripts/build.")
