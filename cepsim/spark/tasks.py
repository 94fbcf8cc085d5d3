"""Keep PySpark's own cost for each task small."""

import gc
import sys
import zipimport

_modules_frozen = 0


def cheapen_next_task() -> None:
    """Between tasks PySpark collects garbage among all its modules' objects, and makes each zip
    importer read its archive's directory again. That would be most of what a task costs."""
    global _modules_frozen
    if len(sys.modules) > _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
