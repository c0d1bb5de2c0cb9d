"""Import nibabel quickly, in the processes that hipposeg starts itself."""

import importlib
import sys


def import_nibabel_alone() -> None:
    """Import nibabel without pydicom, which it otherwise loads for header extensions.

    hipposeg never parses those, and pydicom takes a twentieth of a cold run. It can still be
    imported afterwards. The Python API does not call this, since its caller may want them.
    """
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
