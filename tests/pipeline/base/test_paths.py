import pytest

from aacpipe.model.config.settings import Config, DataSettings
from aacpipe.model.runs.manifest import without_paths
from aacpipe.pipeline.base.paths import before_any_path, inode_of, shortened


def test_absolute_paths_keep_only_what_tells_them_apart():
    names = {
        "/home/me/a/x.wav": "a/x.wav",
        r"C:\Users\me\b\x.wav": "b/x.wav",
        "birds//home/me/c/y.wav": "birds/c/y.wav",
        "../audio/x.wav": "../audio/x.wav",
        "org/model": "org/model",
    }
    assert shortened(names) == names
    assert shortened(["/home/me/model/"]) == {"/home/me/model/": "model"}


def test_a_dataset_s_weight_loses_its_path():
    config = Config(data=DataSettings(weights=("/home/me/clotho/=4", "birds=2")))
    assert without_paths(config).data.weights == ("clotho=4", "birds=2")


def test_a_message_ends_before_the_sentence_with_a_path():
    assert before_any_path("It failed. See runs/a. Run extract npy:/my files/x. Then wait.") == "It failed. See runs/a."
    assert before_any_path(r"C:\Users\me is gone.") == ""
    assert before_any_path("See ../runs/a.") == "See ../runs/a."


def test_a_folder_keeps_its_inode_when_renamed_and_no_new_one_inherits_it(tmp_path):
    (tmp_path / "one").mkdir()
    inode = inode_of(tmp_path / "one")
    assert inode_of((tmp_path / "one").rename(tmp_path / "two")) == inode
    if inode == (tmp_path / "two").stat().st_ino:
        pytest.skip("this file system tells no generation")
    (tmp_path / "two").rmdir()
    (tmp_path / "two").mkdir()
    assert inode_of(tmp_path / "two") != inode
