"""Returns freed heap memory to the operating system after a large job."""

import ctypes
import gc

import psutil

TRIM_THRESHOLD_BYTES = 50_000_000
_baseline_bytes = 0


def trim_heap_if_needed() -> None:
    """Collect garbage and trim the heap if RSS has grown by TRIM_THRESHOLD_BYTES. This briefly pauses all threads."""
    global _baseline_bytes
    if (resident_bytes := _get_resident_bytes()) < _baseline_bytes + TRIM_THRESHOLD_BYTES:
        _baseline_bytes = min(_baseline_bytes, resident_bytes)
        return
    # Parsers leave whole documents in reference cycles, and automatic full collections are rare.
    gc.collect()
    # Without malloc_trim, glibc retains freed memory until the process exits.
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
    _baseline_bytes = _get_resident_bytes()


def _get_resident_bytes() -> int:
    return psutil.Process().memory_info().rss
