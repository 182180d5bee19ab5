"""Fails if the modules of any crate in the workspace import each other in a circle.

Every path counts, in a `use` or in code, and `pub use` too. A path leads to the module that it
names, so whoever uses a re-export depends on the module that re-exports it. A folder counts as one
module to those outside it. Tests are left out.
"""

import doctest
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]
Paths = dict[Module, list[list[str]]]

SKIPPED = r"""//[^\n]*|/\*.*?\*/|b?r(#*)".*?"\1|b?"(?:\\.|[^"\\])*"|b?'(?:\\.[^']*|[^'\\])'"""
TOKEN = re.compile(rf"{SKIPPED}|pub\s*\([^)]*\)|(#\[cfg\(test\)\]|\w+|::|\S)", re.DOTALL)


def read_paths(tokens: list[str], prefix: list[str]) -> Iterator[list[str]]:
    """Takes a path off the end of `tokens`, which are in reverse, and expands its groups."""
    while tokens[-1] != "{":
        prefix = [*prefix, tokens.pop()]
        if tokens[-1] != "::":
            yield prefix
            return
        tokens.pop()
    tokens.pop()
    while tokens[-1] != "}":
        yield from read_paths(tokens, prefix)
        while tokens[-1] not in ",}":
            tokens.pop()
        if tokens[-1] == ",":
            tokens.pop()
    tokens.pop()


def scan(source: Callable[[Module], str], module: Module, found: Paths) -> Paths:
    """Adds the paths in a module's file, and in those of the modules that it declares."""
    tokens = [match[2] for match in TOKEN.finditer(source(module)) if match[2]]
    tokens = [";", ";", *reversed(tokens)]
    found[module] = []
    scopes = [module]
    while len(tokens) > 2:
        if tokens[-1] == "#[cfg(test)]" and tokens[-2] == "mod":
            scopes += [("#test",)] if tokens[-4] == "{" else []
            del tokens[-4:]
        elif tokens[-1] == "mod" and "#test" not in scopes[-1]:
            child = (*scopes[-1], tokens[-2])
            if tokens[-3] == "{":
                scopes.append(child)
                found[child] = []
            else:
                scan(source, child, found)
            del tokens[-3:]
        elif tokens[-1].isidentifier() and tokens[-2] == "::":
            found.get(scopes[-1], []).extend(list(read_paths(tokens, [])))
        elif (token := tokens.pop()) == "{":
            scopes.append(scopes[-1])
        elif token == "}":
            scopes.pop()
    return found


def resolve(modules: Paths, module: Module, path: list[str]) -> Module:
    """The module that `path` ends in. That of another crate or of a type stays at `module`."""
    for word in path:
        if word == "crate":
            module = ()
        elif word == "super":
            module = module[:-1]
        elif (*module, word) in modules:
            module = (*module, word)
        elif word != "self":
            break
    return module


def circle(source: Callable[[Module], str]) -> list[str]:
    """The modules of one circle, if there is any.

    >>> def among(**files):
    ...     files.setdefault("lib", "mod a; mod b;")
    ...     return sorted(set(circle(lambda module: files.get("_".join(module) or "lib", ""))))
    >>> among(a="use crate::b::B;", b="fn f() { super::a::g::<u8>() }")
    ['a', 'b']
    >>> among(a="use crate::{c::{C as D}, b::{self, B},};", b="use super::{a};")
    ['a', 'b']
    >>> among(lib="mod a; pub use a::A; struct Root;", a="use super::*;")
    ['a', 'crate']
    >>> among(a="mod x; mod y;", a_x="use crate::b::B;", b="use crate::a::y::Y;")
    ['a', 'b']
    >>> among(a="use crate::b::B;", b='// crate::a::A\\nconst A: &str = "crate::a::A";')
    []
    >>> among(a="use crate::b::B;", b="#[cfg(test)] mod tests { fn f() {} use crate::a::A; }")
    []
    >>> among(a="use crate::b::B;", b="#[cfg(test)] mod tests { fn f() {} } use crate::a::A;")
    ['a', 'b']
    """
    modules = scan(source, (), {})
    graph: TopologicalSorter[Module] = TopologicalSorter()
    for module, paths in modules.items():
        for target in {resolve(modules, module, path) for path in paths} - {module}:
            depth = 1
            while module[:depth] == target[:depth]:
                depth += 1
            graph.add(target[:depth], module[:depth])
    try:
        graph.prepare()
    except CycleError as error:
        return ["::".join(module) or "crate" for module in error.args[1]]
    return []


def reader(root: Path) -> Callable[[Module], str]:
    def source(module: Module) -> str:
        stem = root.parent.joinpath(*module)
        files = [stem.with_suffix(".rs"), stem / "mod.rs"] if module else [root]
        return next(file for file in files if file.exists()).read_text()

    return source


def main() -> int:
    failures = doctest.testmod().failed
    command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
    for package in json.loads(subprocess.check_output(command))["packages"]:
        for target in (it for it in package["targets"] if it["kind"] != ["test"]):
            if found := circle(reader(Path(target["src_path"]))):
                print(f"{target['src_path']}: {' imports '.join(found)}")
                failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
