"""Cache keys: of settings, and of the source code that a codec or a task runs."""

import ast
import hashlib
import json
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_WITHOUT_EFFECT = {"stapes.errors", "stapes.util.extras", "stapes.util.atomic_write", "stapes.util.progress"}


def key_of(*facts: object) -> str:
    """A file name that stands for these JSON values."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


@cache
def code_key(definition: type) -> str:
    """Fingerprint a class's module and all that it imports, without running any of it.

    Its own package, Stapes and loose modules count by their source, libraries by their version. The answer
    is kept for as long as the class lives, since an edit does not change a class that is already loaded.
    """
    own = {"stapes", definition.__module__.partition(".")[0]}
    found: dict[str, str] = {}
    libraries: dict[str, str] = {}
    waiting, seen = [definition.__module__], set(_WITHOUT_EFFECT)
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if name in seen or package in libraries or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        spec = _locate(name)
        if spec is None or not spec.has_location or spec.origin is None:
            continue
        path = Path(spec.origin)
        if package not in own and _LIBRARY_FOLDERS.intersection(path.parts):
            libraries[package] = _version(package)
        elif path.suffix == ".py":
            found[name], imports = _parsed(path.read_bytes(), spec.parent)
            waiting += imports
        else:
            found[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return key_of(definition.__qualname__, found, libraries)


def _locate(name: str) -> ModuleSpec | None:
    """Like `find_spec`, which would import the module's parents."""
    parent = name.rpartition(".")[0]
    if not parent:
        with suppress(ValueError):  # A script has no spec.
            return find_spec(name)
        return None
    above = _locate(parent)
    for folder in (above and above.submodule_search_locations) or ():
        if (finder := pkgutil.get_importer(folder)) and (spec := finder.find_spec(name)):
            return spec
    return None


@cache
def _version(package: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return ""


@cache
def _parsed(source: bytes, package: str | None) -> tuple[str, tuple[str, ...]]:
    """A key that comments and layout do not change, and the names that may be imported modules."""
    tree = ast.parse(source)
    return key_of(ast.dump(tree)), tuple(_imports(tree, package))


def _imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
