"""Earlier formats open whole without a write, and the first write may be killed at any point."""

import errno
import io
import itertools
import json
import os
import shutil
from pathlib import Path

import h5py
import pytest
from factories import cli, cli_json, counts, datasets, states, write_sound

import aacpipe
from aacpipe.pipeline.base.content_keys import key_of_file
from aacpipe.pipeline.store.artifacts import Artifacts
from aacpipe.pipeline.store.features import StoredFeatures, feature_set_names
from aacpipe.pipeline.store.text import read_tables
from aacpipe.pipeline.store.upgrade import earlier_keys
from aacpipe.pipeline.workspace.remembering import upgrade

RELEASED = Path(__file__).parents[2] / "released"
FIXTURES = sorted(str(path.parent.relative_to(RELEASED)) for path in RELEASED.rglob("aacpipe.json"))
RECORD, EARLIER_KEYS = Path("artifacts/aacpipe.json"), Path("artifacts/earlier-keys.h5")

pytestmark = pytest.mark.usefixtures("here")


class Killed(BaseException):
    pass


def install(fixture):
    shutil.rmtree("artifacts", ignore_errors=True)
    shutil.copytree(RELEASED / fixture, "artifacts")


def contents():
    """Return all that the artifacts know of each dataset."""
    known = {"earlier keys": earlier_keys(Artifacts())}
    for dataset in datasets():
        stores = [StoredFeatures(dataset.feature_set(name)) for name in feature_set_names(dataset.home)]
        tables = dataset.text.path.exists() and read_tables(dataset.text.path, with_cooccurrence=True)
        known[dataset.id] = {
            "record": dataset.record,
            "listing": dataset.listing,
            "history": dataset.history(),
            "features": [{clip: array.tobytes() for clip, array in store.items()} for store in stores],
            "statistics": [[part.tobytes() for part in store.statistics(list(store))] for store in stores]
            if dataset.task.medium == "audio"
            else None,
            "tables": tables and (tables.words, tables.caption_text, tables.cooccurrence.values.tolist()),
        }
        assert stores
        assert all(store.keys() <= dataset.listing.keys.keys() for store in stores)
    return known


def make_read_only(monkeypatch):
    """Refuse every change below ./artifacts. No mode keeps root out."""

    def guard(module, name, writes=lambda *_, **__: True):
        real = getattr(module, name)

        def guarded(path, *arguments, **options):
            is_ours = not isinstance(path, int) and os.path.realpath(path).startswith(os.path.realpath("artifacts"))
            if is_ours and writes(path, *arguments, **options):
                raise OSError(errno.EROFS, "Read-only file system", str(path))
            return real(path, *arguments, **options)

        monkeypatch.setattr(module, name, guarded)

    guard(io, "open", lambda path, mode="r", *_, **__: not set(mode) <= set("rbt"))
    guard(os, "open", lambda path, flags, *_, **__: flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))
    for name in ("mkdir", "rename", "replace", "unlink", "utime"):
        guard(os, name)


@pytest.mark.parametrize("fixture", FIXTURES)
def test_read_only_artifacts_hold_all_that_upgraded_ones_do(fixture, monkeypatch):
    install(fixture)
    with monkeypatch.context() as patch:
        make_read_only(patch)
        with pytest.raises(OSError, match="Read-only"):
            RECORD.write_text("")
        before, stages = contents(), cli_json("status")["stages"]
        assert len(aacpipe.open_features()) > 0
    # The release that wrote former-4 calls it stale too, as it has a file that was emptied.
    assert ("stale" in {stage["state"] for stage in stages}) == (fixture == "former-4")
    upgrade(Artifacts())
    assert json.loads(RECORD.read_text())["format_version"] == 5
    assert contents() == before
    assert [stage["state"] for stage in cli_json("status")["stages"]] == [stage["state"] for stage in stages]


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["format-1", "format-4"])
def test_a_run_in_read_only_artifacts_captions(fixture, monkeypatch):
    install(fixture)
    make_read_only(monkeypatch)
    assert cli_json("caption", write_sound(Path("a.wav")), "--run=released")["captions"]


@pytest.mark.parametrize("fixture", ["format-1", "tasks-3/translation", "former-4", "combined-4"])
def test_a_kill_at_any_point_of_the_upgrade_loses_nothing(fixture, monkeypatch):
    install(fixture)
    before, waste = contents(), cli("prune").stdout
    for last_sync in itertools.count():
        syncs = itertools.count()

        def sync(_, syncs=syncs, last_sync=last_sync):  # one comes just before a file appears, and one just after
            if next(syncs) == last_sync:
                raise Killed

        install(fixture)
        monkeypatch.setattr(os, "fsync", sync)
        try:
            upgrade(Artifacts())
            break
        except Killed:
            assert contents() == before
            assert cli("prune").stdout == waste
            upgrade(Artifacts())
            assert contents() == before
    assert last_sync >= 6


def test_earlier_keys_are_known_without_aacpipe_json():
    install("format-4")
    keys = earlier_keys(Artifacts())
    assert len(keys) == 14
    RECORD.unlink()  # as the message about a damaged one advises
    write_sound(Path("new/a.wav"))
    assert counts("new", "-j1") == (1, 0, 0, 0)
    assert earlier_keys(Artifacts()) == keys
    RECORD.unlink()
    assert earlier_keys(Artifacts()) == keys


def test_what_an_earlier_release_stores_after_a_killed_upgrade_counts_too():
    install("format-4")
    record = RECORD.read_bytes()
    upgrade(Artifacts())
    path = write_sound(Path("new/a.wav"))
    counts("new", "-j1")
    RECORD.write_bytes(record)
    assert key_of_file(path) in earlier_keys(Artifacts())


def test_new_artifacts_have_no_earlier_keys(dataset):
    counts(dataset, "-j1")
    RECORD.unlink()
    counts(dataset)
    assert (earlier_keys(Artifacts()), EARLIER_KEYS.exists()) == (set(), False)


def test_a_misread_file_is_extracted_again_and_keeps_its_new_key():
    single = write_sound(Path("data/single.wav"))
    Path("data/joined.wav").write_bytes(2 * single.read_bytes())
    counts("data", "-j1")
    for path in Path("artifacts/features").glob("*/shards/*.h5"):
        with h5py.File(path, "r+") as shard:
            shard.attrs["format_version"] = 3
        path.rename(path.with_stem(key_of_file(path)))
    RECORD.unlink()
    assert counts("data", "-j1") == (1, 1, 0, 0)
    assert "1 clip that no dataset has" in cli("prune", "--yes").stdout
    shutil.rmtree("artifacts/cache", ignore_errors=True)
    assert (states()["extract"], counts()) == ("fresh", (0, 2, 0, 0))
