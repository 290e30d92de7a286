import subprocess
import sys

PROGRAM = """
import gc, weakref
from memoryproject.core.heap import TRIM_THRESHOLD_BYTES, trim_heap_if_needed

class Document: pass

def is_collected(size):
    document = Document()
    document.text, document.cycle, reference = b"x" * size, document, weakref.ref(document)
    del document
    trim_heap_if_needed()
    return reference() is None

gc.disable()
trim_heap_if_needed()
print(is_collected(1000), is_collected(2 * TRIM_THRESHOLD_BYTES))
"""


def test_garbage_is_collected_only_after_growth():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "False True\n"
