import ast
import functools
import graphlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest
from factories import finish, replace_text, spawn, write_sound

import aacpipe

ROOT = Path(__file__).parents[1]
SOURCES = [*ROOT.glob("*.py"), *ROOT.glob("pipeline/**/*.py"), *ROOT.glob("model/**/*.py")]


LAYERS = [
    *("pipeline.base", "pipeline.tables", "pipeline.corpora", "pipeline.audio", "pipeline.features"),
    *(
        "pipeline.text pipeline.downloads",
        "pipeline.store",
        "pipeline.workspace",
        "pipeline.stages",
        "pipeline.compose",
    ),
    *("model.config", "model.nets model.decoding model.scoring", "model.runs", "model.inference", "model.listening"),
    *("model.training", "model.adapting", "model.commands", "model.report", "cli", "__main__"),
]


def package_of(path):
    return ".".join(["aacpipe", *path.relative_to(ROOT).parts[:-1]])


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


@functools.cache
def imports():
    """What each module imports, inside functions too. Our own modules go by their names within the package."""
    modules, found = set(map(module_of, SOURCES)), {}
    for path in SOURCES:
        names = found[module_of(path)] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package_of(path)).removeprefix("aacpipe.")
                names.update(name if (name := f"{base}.{alias.name}") in modules else base for alias in node.names)
    return found


def place_of(module):
    """Its layer, and its folder in that."""
    places = ((level, part) for level, layer in enumerate(LAYERS) for part in layer.split())
    return next((place for place in places if f"{module}.".startswith(f"{place[1]}.")), None)


def test_each_layer_imports_only_from_those_before_it():
    modules = [module for module in imports() if not module.endswith("__init__")]
    assert [module for module in modules if not place_of(module)] == []
    pairs = [(module, other) for module in modules for other in imports()[module] if other in imports()]
    assert len(pairs) > 500
    assert [(a, b) for a, b in pairs if place_of(a) != place_of(b) and place_of(a)[0] <= place_of(b)[0]] == []


def test_no_files_import_each_other_in_a_circle():
    assert list(graphlib.TopologicalSorter(imports()).static_order())


@pytest.mark.parametrize(("package", "home"), [("h5py", "pipeline.store"), ("click", "cli")])
def test_a_library_stays_in_its_one_home(package, home):
    importers = (module for module, names in imports().items() if package in {name.split(".")[0] for name in names})
    assert {place_of(module)[1] for module in importers} == {home}


def test_every_subpackage_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == set(map(package_of, SOURCES))


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == version


def test_the_public_api():
    assert aacpipe.__all__ == ["AacpipeError", "audio_features", "load", "open_features", "run", "score"]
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
@pytest.mark.slow
def test_commands_with_nothing_to_compute_load_nothing_heavy(trained, command):
    heavy = ["torch", "numba", "librosa", "nltk", "scipy"] + ["numpy"] * (command == "--help")
    assert finish(spawn(*command.split(), before=f"import sys; sys.modules.update(dict.fromkeys({heavy}))"))[0]


def test_the_trainer_is_lean():
    assert sum(len(path.read_text().splitlines()) for path in ROOT.glob("model/training/*.py")) <= 1200


@pytest.mark.slow
def test_a_layout_and_a_kind_of_features_are_added_as_the_manual_says(here):
    package = here / "copy/aacpipe"
    for path in [*SOURCES, *ROOT.glob("model/**/*.toml")]:
        (package / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, package / path.relative_to(ROOT))
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S):
        (package / name).write_text(code)
    reading, kinds = package / "pipeline/corpora/reading.py", package / "pipeline/features/kinds.py"
    replace_text(reading, "from .layouts import", "from .layouts import sidecars,")
    replace_text(reading, "    (audio_folder.", "    (sidecars.recognise, sidecars.read),\n    (audio_folder.")
    replace_text(kinds, "Features = LogMel", "from .loudness import Loudness\nFeatures = LogMel | Loudness")
    for number in range(12):
        write_sound(here / f"data/{number}.wav", number).with_suffix(".said").write_text("A tone sounds\n")

    program = """
import json, aacpipe
from aacpipe.cli import main
for name, seconds in (("coarse", 0.1), ("fine", 0.05)):
    settings = {"steps": 2, "hidden": 8, "level_seconds": seconds}
    result = aacpipe.run("data", "compact", name=name, features="loudness", settings=settings)
    print(json.dumps([result["extract"], aacpipe.open_features()["train", "0"].shape]))
main(["export", "--run=fine", "-o", "out"], standalone_mode=False)
print(type(aacpipe.load("out").caption("data/0.wav")))
"""
    options = {"env": os.environ | {"PYTHONPATH": str(package.parent)}, "text": True}
    *runs, _, caption = subprocess.check_output([sys.executable, "-c", program], **options).splitlines()
    (coarse, coarse_shape), (fine, fine_shape) = map(json.loads, runs)
    assert (coarse["extracted"], fine["extracted"], coarse_shape, fine_shape) == (12, 12, [1, 1, 10], [1, 1, 20])
    assert coarse["feature_set"] != fine["feature_set"]
    assert caption == "<class 'str'>"
