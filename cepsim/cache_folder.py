"""Where compiled kernels and other things that can be made again are kept."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from cepsim.errors import CepsimError


@cache
def cache_folder(preferred: str = "") -> Path:
    """The user's cache folder or, as on workers that have no home, a private temporary one."""
    usual = Path(preferred or platformdirs.user_cache_dir("cepsim"))
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
        if os.access(usual, os.W_OK | os.X_OK):
            return usual
    spare = Path(tempfile.gettempdir(), f"cepsim-cache-{os.getuid()}")
    with suppress(FileExistsError):
        spare.mkdir(mode=0o700)
    found = spare.lstat()
    # What is cached gets run, so nobody else may have been able to write it.
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o022:
        raise CepsimError(
            f"Cannot write to the cache folder {usual}, and {spare} is not yours alone. "
            "Set TMPDIR to a folder of your own."
        )
    return spare
