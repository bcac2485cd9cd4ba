import json
import multiprocessing
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from factories import cli
from hypothesis import given, settings
from hypothesis import strategies as st

import aacpipe
from aacpipe.pipeline.base.errors import DamagedArtifact
from aacpipe.pipeline.features.logmel import LogMel
from aacpipe.pipeline.store.hdf5 import read_columns, write_columns
from aacpipe.pipeline.store.shards import ShardFolder, ShardWriter


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 50), st.booleans()), min_size=1, max_size=12), st.data())
def test_any_arrays_come_back_from_any_division_into_shards(plan, data):
    arrays = {f"k{i}": np.random.default_rng(i).normal(size=(n, 3, 5)).astype("f4") for i, (n, _) in enumerate(plan)}
    with tempfile.TemporaryDirectory() as folder:
        with ShardWriter(Path(folder), LogMel()) as writer:
            for (key, array), (_, closes_shard) in zip(arrays.items(), plan, strict=True):
                writer.add(key, array)
                if closes_shard:
                    writer.flush()
        locations = ShardFolder(Path(folder)).stored_arrays()
        assert not ShardFolder(Path(folder)).sort_shards()[1]
        assert locations.keys() == arrays.keys()
        for key, array in arrays.items():
            start, length = data.draw(st.integers(0, len(array) - 1)), data.draw(st.integers(1, 60))
            reader = ShardFolder(Path(folder))
            assert np.array_equal(reader.read(key, locations[key]), array)
            assert np.array_equal(
                reader.read(key, locations[key], start, start + length), array[start : start + length]
            )


@settings(max_examples=40)
@given(place=st.floats(0, 0.999), truncate=st.booleans())
def test_any_damage_to_a_shard_is_found(place, truncate):
    with tempfile.TemporaryDirectory() as folder:
        with ShardWriter(Path(folder), LogMel()) as writer:
            writer.add("key", np.ones((9, 3, 4)))
        [path] = writer.published
        content = bytearray(path.read_bytes())
        position = int(place * len(content))
        content[position] ^= 4
        path.write_bytes(content[:position] if truncate else content)
        assert ShardFolder(Path(folder)).sort_shards() == ([], [path])


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(min_codepoint=1, exclude_categories=()))), st.lists(st.integers(0, 2**40)))
def test_any_columns_come_back(texts, numbers):
    with tempfile.TemporaryDirectory() as folder:
        write_columns(Path(folder, "t.h5"), {"texts": texts, "numbers": np.array(numbers, np.int64)}, {"é": 1})
        columns, record = read_columns(Path(folder, "t.h5"))
    assert (columns["texts"], columns["numbers"].tolist(), record) == (texts, numbers, {"é": 1})


def test_a_changed_letter_in_a_table_is_found(tmp_path):
    path = tmp_path / "t.h5"
    write_columns(path, {"texts": ["a dog barks"]}, {})
    path.write_bytes(path.read_bytes().replace(b"dog", b"fog"))
    with pytest.raises(DamagedArtifact):
        read_columns(path)


def test_plain_h5py_reads_a_clip_as_the_docs_show(trained):
    [folder] = trained.glob("artifacts/features/*")
    with h5py.File(folder / "index.h5") as index:
        row = list(index["name"].asstr()).index("e1.wav")
        shard, start, frames = index["shard"].asstr()[row], index["start"][row], index["frames"][row]
    with h5py.File(folder / "shards" / shard) as file:
        stored = file["features"][start : start + frames].transpose(1, 2, 0)
    assert np.array_equal(stored, aacpipe.audio_features("data/evaluation/e1.wav"))


def send_all(features, queue):
    queue.put({clip: array.tobytes() for clip, array in features.items()})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_an_open_store_works_in_child_processes(trained, method):
    features, context = aacpipe.open_features(), multiprocessing.get_context(method)
    expected, queue = {clip: array.tobytes() for clip, array in features.items()}, context.Queue()
    child = context.Process(target=send_all, args=(features, queue))
    child.start()
    assert queue.get(timeout=120) == expected
    child.join()


@pytest.mark.parametrize(
    ("artifact", "command"),
    [
        ("datasets/*/features/*/index.h5", "extract"),
        ("datasets/*/text/tables.h5", "build-vocab"),
        ("aacpipe.json", "status"),
        ("runs/tiny/run.json", "train --name tiny"),
        ("runs/tiny/model.pt", "caption data/evaluation --run tiny"),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(trained, artifact, command):
    [path] = (trained / "artifacts").glob(artifact)
    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 99
    elif path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    else:
        torch.save(torch.load(path) | {"format_version": 99}, path)
    before = path.read_bytes()
    assert "format version 99, from a newer aacpipe" in cli(*command.split(), code=1).stderr
    assert path.read_bytes() == before
