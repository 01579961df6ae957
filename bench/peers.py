"""The allocators that a user would preload instead of Tenure, as environment variables."""

TCMALLOC = {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
# It gives free memory back within a second, as Tenure does.
TUNED_JEMALLOC = JEMALLOC | {"MALLOC_CONF": "background_thread:true,dirty_decay_ms:1000"}


def launcher(variables: dict[str, str]) -> list[str]:
    """The words to put before a command."""
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def require_preloaded(error_output: str) -> None:
    """The loader only warns of a missing library, and the figures would then be glibc's."""
    if "cannot be preloaded" in error_output:
        raise SystemExit("an allocator is missing; run `tools/install-packages allocators`")
