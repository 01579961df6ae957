"""What NumPy's own allocator would do, so that Tenure's handler can do the same."""

import sys

from tenure._versions import is_at_least


def huge_page_wishes() -> tuple[bool, bool]:
    """Whether it asks the kernel for huge pages for a large array, and for large zeros."""
    package = "numpy._core" if is_at_least("numpy", (2, 0)) else "numpy.core"
    native = sys.modules[f"{package}._multiarray_umath"]
    # NUMPY_MADVISE_HUGEPAGE decides this. The oldest versions show it only to one who sets it.
    is_on = bool(native._set_madvise_hugepage(False))
    native._set_madvise_hugepage(is_on)
    return is_on, is_on and is_at_least("numpy", (2, 2))
