import ast
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest
from factories import finish, spawn

import aacpipe

ROOT = Path(__file__).parents[1]
SOURCES = [*ROOT.glob("*.py"), *ROOT.glob("pipeline/**/*.py"), *ROOT.glob("model/**/*.py")]


def package_of(path):
    return ".".join(["aacpipe", *path.relative_to(ROOT).parts[:-1]])


def importers_of(prefix):
    def imports(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield resolve_name("." * node.level + (node.module or ""), package_of(path))

    return {package_of(path) for path in SOURCES if any(f"{name}.".startswith(f"{prefix}.") for name in imports(path))}


def test_imports_run_one_way():
    assert importers_of("aacpipe.cli") == {"aacpipe"}
    assert not [package for package in importers_of("aacpipe.model") if "pipeline" in package]
    assert importers_of("transformers") == {"aacpipe.pipeline.features.pretrained"}
    assert importers_of("h5py") == {"aacpipe.pipeline.store"}
    assert importers_of("click") == {"aacpipe"}


def test_every_subpackage_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == set(map(package_of, SOURCES))


def test_the_public_api():
    assert aacpipe.__all__ == ["AacpipeError", "audio_features", "load", "open_features"]
    assert all(callable(getattr(aacpipe, name)) for name in aacpipe.__all__)


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "status",
        "extract",
        "build-vocab",
        "run data --name tiny",
        "score artifacts/runs/tiny/evaluations/evaluation.csv data/clotho_captions_evaluation.csv",
    ],
)
def test_commands_with_nothing_to_compute_load_nothing_heavy(trained, command):
    heavy = ["torch", "numba", "librosa", "nltk", "scipy"] + ["numpy"] * (command == "--help")
    assert finish(spawn(*command.split(), before=f"import sys; sys.modules.update(dict.fromkeys({heavy}))"))[0]
