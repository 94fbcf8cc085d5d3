"""An experiment as people type it: its TOML, and keys and names in any letter case."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cepsim.errors import CepsimError
from cepsim.sim.registry import engine_names, load_engine
from cepsim.sim.simulate import option_names

MAX_BYTES = 2_000_000
_MAX_DEPTH = 20
# The tables that hold settings, and the keys under which names are the user's own.
_HOLDER = re.compile(r"^(points|sample|exclude|size\.[^.]+|plot\.(where|relative_to))(\.|$)")
_OWN_NAMES = ("parameters", "size", "plot.y")
_WORDS = ("generator", "generator.kind", "disorder.model", "late", "slack")
_SLIPS = {
    r"^```": "Leave out the lines of backticks.",
    r"[\u2018\u2019\u201c\u201d\u201e]": "Use straight quotes.",
    r"[\u00a0\u200b\u202f]": "That line has a no-break or invisible space.",
    r"[\u2013\u2212]": "Use a plain minus sign.",
    r"\b(True|False|TRUE|FALSE)\b": "Write true and false in small letters.",
    r'"[^"]*\\': "Put a path with backslashes in single quotes.",
    r"= *[^\s\[{\"'][^\"']*,": "A list needs [brackets], and a number takes no comma.",
    r"^[^=]*:": "Write key = value.",
    r"[=\[,] *(?!true\b|false\b)[^\W\d]": "Put text in quotes.",
}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise CepsimError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except OSError as error:
        raise CepsimError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CepsimError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError:
        raise CepsimError(f"{os.fspath(path)!r} is no file's name.") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise CepsimError(f"{path} is nested over {_MAX_DEPTH} deep.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1][:200]
        hint = next((f" {hint}" for slip, hint in _SLIPS.items() if re.search(slip, line)), "")
        raise CepsimError(f"{path} is not valid TOML: {error}.{hint}") from None


def respelled(value: Any, key: str = "", depth: int = 0) -> Any:
    """With TOML's types, and with cepsim's own keys and names as cepsim spells them."""
    if depth > _MAX_DEPTH:
        raise CepsimError(f"It is nested over {_MAX_DEPTH} deep.")
    if isinstance(value, Mapping):
        table = {}
        for typed, inner in value.items():
            whole = key
            for name in str(typed).split("."):
                whole += "." * bool(whole) + _key(name, _HOLDER.sub("", whole))
            if (own := whole.removeprefix(f"{key}.")) in table:
                raise CepsimError(f"The key '{whole}' is given twice, once as '{typed}'.")
            table[own] = respelled(inner, whole, depth + 1)
        return table
    if isinstance(value, range) and len(value[:2]) == 2 and value.step > 0:
        return {"from": value[0], "to": value[-1], "step": value.step}  # it may be huge
    if isinstance(value, list | tuple | range):
        return [respelled(each, key, depth + 1) for each in value]
    if type(value).__module__ == "numpy":
        return respelled(value.tolist(), key, depth + 1)
    if isinstance(value, str):
        return _word(value, _HOLDER.sub("", key))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_option(name: str) -> bool:
    return any(name in option_names(load_engine(engine)) for engine in engine_names())


def _key(typed: str, under: str) -> str:
    plain = re.sub("[- ]", "_", typed.strip().lower())
    # A user's engine may have an option in capitals.
    is_own = under in _OWN_NAMES or (under == "options" and plain != typed and not is_option(plain))
    return typed if is_own else plain


def _word(typed: str, key: str) -> str:
    plain = typed.strip().lower()
    if key == "engine" and plain != typed:
        return plain if plain in ("all", "reference", "spec", *engine_names()) else typed
    return plain if key in _WORDS and re.fullmatch("[a-z-]+", plain) else typed
