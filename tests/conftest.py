import contextlib
import functools
import gc
import os
import shutil
from pathlib import Path

import pytest
from factories import TINY, cli, make_clotho
from hypothesis import settings
from listener import train_listener
from task_data import MAKERS, SMALL

import aacpipe

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"shared_data", "official_tokenizer"} & set(item.fixturenames):
            item.add_marker("slow")
        if {"trained_once", "learned_once", "listener_once"} & set(item.fixturenames):
            item.add_marker("trained")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real datasets, which may not be redistributed with the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real datasets in ../shared/data")
    return SHARED / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_quick_disk(tmp_path_factory):
    gc.freeze()  # or each collection goes through all of torch
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setattr(os, "fsync", lambda _: None)  # no test cuts the power
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, so that commands use its ./artifacts."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def dataset(here):
    return make_clotho(here / "data")


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with contextlib.chdir(folder):
        cli("run", make_clotho(folder / "data"), "--name=tiny", "--device=cpu", *TINY)
    return folder


@pytest.fixture
def trained(trained_once, here):
    """A private copy of a dataset in ./data, with every stage done and a run named "tiny"."""
    shutil.copytree(trained_once, here, dirs_exist_ok=True)
    cli("extract", "data")  # which notes the new place
    return here


@pytest.fixture(scope="session")
def listener_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listener")
    with contextlib.chdir(folder):
        train_listener(folder / "data")
    return folder


@pytest.fixture
def listener(listener_once, here):
    """A private copy of the calibrated run "listener" and its dataset. The fixture is that model."""
    shutil.copytree(listener_once, here, dirs_exist_ok=True)
    return aacpipe.load("listener")


@pytest.fixture(scope="session")
def learned_once(tmp_path_factory):
    @functools.cache
    def folder_of(task):
        folder = tmp_path_factory.mktemp(task)
        with contextlib.chdir(folder):
            cli("run", MAKERS[task](folder / "data"), f"--preset=cfe-{task}", "--name=tiny", "-j1", *SMALL)
        return folder

    return folder_of


@pytest.fixture
def learned(learned_once, here):
    """The same as `trained`, for the task that it is called with."""

    def copy(task):
        shutil.copytree(learned_once(task), here, dirs_exist_ok=True)
        cli("extract", "data")
        return here

    return copy
