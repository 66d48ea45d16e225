"""Imports run one way, and only to packages that an installation has."""

import ast
import re
import sys
import tomllib
import typing
from collections import Counter
from importlib.util import resolve_name
from itertools import chain
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "anyreg"
# Each may import from itself and from those before it.
LAYERS = [
    *("errors", "arrays", "wording", "arguments", "pairing", "locking", "replacing"),
    *("online", "inference", "reading", "formula", "report", "state", "updatable"),
    *("regression", "experiment", "bandit", "loading", "cli"),
]


def imports(source, package):
    """Every name imported: inside functions, for types only, or by `import_module("name")`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Call(args=[ast.Constant(str(name)), *_]):
                if ast.unparse(node.func).endswith("import_module"):
                    yield resolve_name(name, package)


def layer(name):
    """The package's own public names, such as `anyreg.fit`, come just before the commands."""
    part = [*name.split("."), ""][1]
    return LAYERS.index(part if part in LAYERS else "loading")


IMPORTS = {
    path.relative_to(PACKAGE).as_posix(): set(
        imports(path.read_text("utf-8"), ".".join(path.parent.relative_to(PACKAGE.parent).parts))
    )
    for path in PACKAGE.rglob("*.py")
}


def users_of(*packages):
    return {
        file for file, names in IMPORTS.items() if any(n.split(".")[0] in packages for n in names)
    }


def test_every_way_of_importing_is_seen():
    source = "import a.b\nfrom ..cli import run\ndef f():\n from c import d\n import_module('e')"
    assert set(imports(source, "anyreg.reading")) == {"a.b", "anyreg.cli.run", "c.d", "e"}


def test_every_module_is_in_a_layer():
    assert {Path(file).parts[0].removesuffix(".py") for file in IMPORTS} == {
        *LAYERS,
        "__init__",
        "__main__",
    }


@pytest.mark.parametrize("folder", LAYERS)
def test_a_layer_imports_only_from_those_above_it(folder):
    wrong = [
        f"{file} imports {name}"
        for file, names in IMPORTS.items()
        if file.startswith((f"{folder}/", f"{folder}.py"))
        for name in names
        if name.split(".")[0] == "anyreg" and layer(name) > LAYERS.index(folder)
    ]
    assert not wrong


def test_no_module_or_class_name_occurs_twice():
    paths = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]
    classes = [re.findall(r"^class (\w+)", path.read_text("utf-8"), re.MULTILINE) for path in paths]
    names = Counter(chain((path.name for path in paths), *classes))
    assert not [name for name, count in names.items() if count > 1 or name in vars(typing)]


def test_formulaic_is_confined_to_one_module():
    assert users_of("formulaic") == {"formula/parsing.py"}


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", need)[0].replace("-", "_") for need in project["dependencies"]}
    optional = {"dask", "distributed", "polars", "sklearn", "sqlglot"}
    used = {name.split(".")[0] for names in IMPORTS.values() for name in names}
    assert used - sys.stdlib_module_names - optional - {"anyreg"} <= declared
