"""Says whether `tenure run` serves this process."""

import ctypes


def is_served():
    """Other allocators round an odd size up."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.malloc(1_000_001))
    is_exact = libc.malloc_usable_size(block) == 1_000_001
    libc.free(block)
    return is_exact


if __name__ == "__main__":
    print(is_served())
