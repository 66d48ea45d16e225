"""Imports run one way, and only to packages that an installation has."""

import ast
import re
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "anyreg"
# Each may import from itself and from those before it. The first two are single modules.
LAYERS = ["errors", "arrays", "online", "engine", "data", "report", "models", "cli"]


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
    """The package's own public names, such as `anyreg.fit`, are the models'."""
    part = [*name.split("."), ""][1]
    return LAYERS.index(part if part in LAYERS else "models")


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
    assert set(imports(source, "anyreg.data")) == {"a.b", "anyreg.cli.run", "c.d", "e"}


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


def test_formulaic_is_confined_to_one_module():
    assert users_of("formulaic") == {"data/formulas.py"}


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", need)[0].replace("-", "_") for need in project["dependencies"]}
    optional = {"dask", "distributed", "polars"}
    used = {name.split(".")[0] for names in IMPORTS.values() for name in names}
    assert used - sys.stdlib_module_names - optional - {"anyreg"} <= declared
