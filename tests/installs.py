"""Install cepsim outside the checkout, and use it there as a newcomer would.

python -m tests.installs            the wheel, on this environment's libraries and with no compiling
python -m tests.installs --clean    the wheel and a git URL, in new environments; takes ten minutes
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
MAPPED = ("engines", "properties", "reference")
FLIGHTS = "examples/flights-2013-07.parquet"
_FROM_THE_CHECKOUT = ("PYTHONPATH", "VIRTUAL_ENV", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
_SMALL_SWEEP = f"""
query = "examples/cancellations.cep"
events = "{FLIGHTS}"
engine = "round-robin"
cores = 2
"""


def run(*command, cwd=None, **variables):
    print("$", *command, flush=True)
    environment = {k: v for k, v in os.environ.items() if k not in _FROM_THE_CHECKOUT} | variables
    ended = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"{ended.stdout}{ended.stderr}It exited with {ended.returncode}.")
    return ended.stdout


def source_files():
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


def build_wheel(folder):
    """From a copy, since what earlier builds left in the checkout would get into it."""
    names = source_files()
    for name in names:
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, folder / "source")
    (wheel,) = folder.glob("*.whl")
    wanted = {name for name in names if name.startswith("cepsim/")}
    wanted |= {f"cepsim/{name}" for name in names if name.partition("/")[0] in MAPPED}
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    if held != wanted:
        sys.exit(
            f"The wheel lacks {sorted(wanted - held)} and also holds {sorted(held - wanted)}. "
            "Mend [tool.setuptools] in pyproject.toml."
        )
    return wheel


def install(what, python, folder, borrowed=None):
    """Returns the command. `borrowed` is a folder that has the libraries already."""
    run(python, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/*/site-packages")
    pip = sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile"
    run(*pip, "--no-deps", what)
    names = sorted(path.name for path in site.iterdir() if path.suffix != ".dist-info")
    if names != ["cepsim"]:
        sys.exit(f"Installing put {names} in site-packages.")
    if borrowed:
        (site / "borrowed.pth").write_text(borrowed)
    else:
        run(*pip, what)
    return folder / "bin/cepsim"


def use(command, folder, query, sweep, engines, **variables):
    folder.mkdir()
    (folder / "small.toml").write_text(_SMALL_SWEEP)
    for arguments, expected in [
        (["examples"], "cepsim compare"),
        (["engines"], "hypersonic"),
        (["compare", f"examples/{query}", FLIGHTS, "--cores", "2", *engines], "equal"),
        (["sweep", "examples/flights.toml", "--dry-run"], "waiting"),
        (["sweep", *sweep, "-o", "demo"], "equal"),
    ]:
        said = run(*command, *arguments, cwd=folder, **variables)
        if expected not in said:
            sys.exit(f"{said}It did not say '{expected}'.")
    print(said, (folder / "demo/report.html").stat().st_size, "bytes of report")


def read_only(folder):
    """What to put before a command, so that it cannot write to a folder."""
    if os.getuid():
        run("chmod", "-R", "a-w", folder)
        return []
    return ["unshare", "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', folder]


def check_quickly(wheel, folder):
    command = install(wheel, sys.executable, folder / "venv", sysconfig.get_path("purelib"))
    engines, sweep = ["--engine", "round-robin"], ["small.toml", "--no-spark"]
    use([command], folder / "work", "cancellations.cep", sweep, engines, NUMBA_DISABLE_JIT="1")


def check_wheel(wheel, python, folder):
    """Every engine, with neither site-packages nor home writable."""
    (home := folder / "frozen/home").mkdir(parents=True)
    (temporary := folder / "tmp").mkdir()
    command = install(wheel, python, folder / "frozen/venv")
    use(
        [*read_only(folder / "frozen"), command], folder / "work", "spreading-delay.cep",
        ["examples/flights.toml"], [], HOME=str(home), TMPDIR=str(temporary),
    )  # fmt: skip


def check_git(python, folder):
    """What is committed, with one engine."""
    (home := folder / "home").mkdir(parents=True)
    command = install(f"git+{ROOT.as_uri()}", python, folder / "venv")
    engines = ["--engine", "round-robin"]
    use([command], folder / "work", "spreading-delay.cep", ["small.toml"], engines, HOME=str(home))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clean", action="store_true")
    parser.add_argument("--git-python", default=sys.executable, help="a second Python to try")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        wheel = build_wheel(folder := Path(name))
        if arguments.clean:
            check_git(arguments.git_python, folder / "git")
            check_wheel(wheel, sys.executable, folder / "wheel")
        else:
            check_quickly(wheel, folder)
    print("All installs work.")


if __name__ == "__main__":
    main()
