import os
import tempfile

import pytest

from cepsim.cache_folder import cache_folder
from cepsim.errors import CepsimError
from cepsim.kernels.jit import _fingerprint


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    """Not even root can make a folder inside a file."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "home").touch()
    return str(tmp_path / "home" / "cache")


def test_without_a_writable_cache_a_private_temporary_folder_serves(unwritable, tmp_path):
    folder = cache_folder(unwritable)
    assert (folder.parent, folder.stat().st_mode & 0o777) == (tmp_path, 0o700)


@pytest.mark.parametrize("is_link", [False, True])
def test_a_temporary_folder_that_others_could_fill_is_not_used(unwritable, tmp_path, is_link):
    spare = tmp_path / f"cepsim-cache-{os.getuid()}"
    if is_link:
        spare.symlink_to(tmp_path)
    else:
        spare.mkdir()
        spare.chmod(0o777)
    with pytest.raises(CepsimError, match="not yours alone"):
        cache_folder(unwritable)


def test_an_edit_to_what_engines_share_gives_their_kernels_a_new_folder(tmp_path):
    (engine := tmp_path / "engines" / "mine").mkdir(parents=True)
    names = set()
    for fields in ("a, b", "b, a"):
        (engine.parent / "stream.py").write_text(f"Stream = namedtuple('Stream', '{fields}')")
        names.add(_fingerprint.__wrapped__(engine))
    assert len(names) == 2
