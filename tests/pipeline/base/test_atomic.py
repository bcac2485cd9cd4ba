import os

from aacpipe.pipeline.base import atomic


def test_a_copy_is_written_only_when_its_source_differs_and_goes_with_it(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "folder/copy"
    for content in (b"one", b"two"):  # of one size and time
        source.write_bytes(content)
        os.utime(source, (10**9, 10**9))
        atomic.mirror(source, copy)
        assert copy.read_bytes() == content
    inode = copy.stat().st_ino
    atomic.mirror(source, copy)
    assert copy.stat().st_ino == inode
    source.unlink()
    atomic.mirror(source, copy)
    assert list(copy.parent.iterdir()) == []


def test_another_writer_of_the_folder_leaves_a_copy_in_the_making_alone(tmp_path, monkeypatch):
    (tmp_path / "source").write_bytes(b"one")
    monkeypatch.setattr(os, "fsync", lambda _: atomic.remove_partial_files(tmp_path))
    atomic.mirror(tmp_path / "source", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"one"
