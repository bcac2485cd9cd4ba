"""Downloads, against an unreliable HTTP server on the loopback address."""

import hashlib
import io
import random
import shutil
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.downloads import catalogue, clotho
from aacpipe.pipeline.downloads.catalogue import download
from aacpipe.pipeline.downloads.fetch import CHUNK_BYTES, RETRIES, fetch

CONTENT = random.Random(0).randbytes(12 * CHUNK_BYTES)
CLIPS = {" a, b .wav": b"first", "café.wav": b"second"}


def md5(content):
    return hashlib.md5(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`, meeting each request with the next of `server.faults`."""

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path, start))
        content = self.server.files.get(self.path)
        fault = fault if self.headers["User-Agent"].startswith("aacpipe/") else 403
        if content is None or isinstance(fault, int):
            self.reply(fault or 404, {"Retry-After": self.server.retry_after})
        elif start >= len(content):
            self.reply(416, {"Content-Range": f"bytes */{len(content)}"})
        elif start and fault != "ignore range":
            start = 1 if fault == "wrong range" else start
            end = start + CHUNK_BYTES if fault == "short range" else len(content)
            self.reply(206, {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"}, content[start:end], fault)
        else:
            self.reply(200, {}, content, fault)

    def reply(self, status, headers, body=b"", fault=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:CHUNK_BYTES] if fault == "drop" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.waits = {"/file": CONTENT}, [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.retry_after = 7
        monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=server.waits.append))
        for name in catalogue.HOSTS:  # no test may reach the real hosts
            monkeypatch.setitem(catalogue.HOSTS, name, server.url + "/unused")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        ([], [0]),
        (["drop"], [0, 1]),
        (["drop"] * 10, range(11)),  # more drops than retries, but each gets further
        (["drop", "ignore range"], [0, 1]),
        (["drop", "wrong range"], [0, 1, 0]),
        (["drop", "short range"], [0, 1, 2]),
        (["drop", 503, 429], [0, 1, 1, 1]),
    ],
)
def test_a_file_arrives_whole(server, tmp_path, faults, starts):
    server.faults = list(faults)
    fetch(f"{server.url}/file", tmp_path / "file", checksum=md5(CONTENT))
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert [start for _, start in server.requests] == [chunks * CHUNK_BYTES for chunks in starts]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(("retry_after", "waits"), [(7, [7] * 5), (9999, [120] * 5), ("soon", [2, 4, 8, 16, 30])])
def test_giving_up_keeps_what_arrived_for_the_next_run(server, tmp_path, retry_after, waits):
    server.faults, server.retry_after = ["drop"] + [503] * RETRIES.total, retry_after
    with pytest.raises(AacpipeError, match=r"HTTP 503.*run the same command again"):
        fetch(f"{server.url}/file", tmp_path / "file", checksum=md5(CONTENT))
    assert server.waits == waits  # the first retry comes at once
    assert not (tmp_path / "file").exists()
    fetch(f"{server.url}/file", tmp_path / "file", checksum=md5(CONTENT))
    assert server.requests[-1] == ("/file", CHUNK_BYTES)


@pytest.mark.parametrize(("left", "requests"), [(CONTENT, 1), (b"other", 2), (CONTENT + b"more", 2)], ids=range(3))
def test_whatever_an_earlier_run_left_is_dealt_with(server, tmp_path, left, requests):
    (tmp_path / "file.part").write_bytes(left)
    fetch(f"{server.url}/file", tmp_path / "file", checksum=md5(CONTENT))
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert len(server.requests) == requests


@pytest.mark.parametrize(("name", "message"), [("file", "wrong checksum"), ("absent", "HTTP 404")])
def test_a_lasting_fault_is_not_retried_and_leaves_nothing(server, tmp_path, name, message):
    with pytest.raises(AacpipeError, match=message):
        fetch(f"{server.url}/{name}", tmp_path / "file", checksum=md5(b"other"))
    assert len(server.requests) == 1
    assert not list(tmp_path.iterdir())


def test_an_address_without_a_scheme_is_refused(tmp_path):
    with pytest.raises(AacpipeError, match="not a usable address"):
        fetch("mirror/file", tmp_path / "file", checksum=None)


def seven_zip_of(members, link=None):
    py7zr = pytest.importorskip("py7zr", reason="needs the extra download")
    buffer = io.BytesIO()
    with py7zr.SevenZipFile(buffer, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as archive:
        if link:
            archive.write(link, "test/link")
        for name, content in members.items():
            archive.writestr(content, "placeholder")
            archive.header.files_info.files[-1]["filename"] = name  # py7zr would not write an unsafe one
    return buffer.getvalue()


@pytest.fixture
def zenodo(server, monkeypatch):
    """Serves a small Clotho under the real record numbers, and puts its checksums in place of the real ones."""

    def serve(version, name, content):
        record = clotho.TEST_RECORD if "_test." in name else clotho.RECORDS[version]
        server.files[f"/record/{record}/files/{name}"] = content
        monkeypatch.setitem(clotho.MD5S[version], name, md5(content))

    archive = seven_zip_of({f"any_folder/{clip}": body for clip, body in CLIPS.items()})
    for version, names in clotho.MD5S.items():
        for name in names:
            serve(version, name, archive if name.endswith(".7z") else name.encode())
    server.serve = serve
    return server


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("version", "captioned"),
    [(None, ["development", "validation", "evaluation"]), ("v1", ["development", "evaluation"])],
)
def test_clotho_is_laid_out_and_fetched_once(zenodo, tmp_path, caplog, version, captioned):
    assert download("clotho", tmp_path, version=version, mirror=zenodo.url) == tmp_path
    splits = [*captioned, "test"]
    tables = [f"clotho_captions_{name}.csv" for name in captioned] + [f"clotho_metadata_{name}.csv" for name in splits]
    assert {path.name for path in tmp_path.iterdir()} == {".download", *splits, *tables}
    assert all(contents(tmp_path / name) == CLIPS for name in splits)
    assert not list(tmp_path.rglob("*.7z"))
    assert "non-commercial" in caplog.text
    zenodo.requests.clear()
    download("clotho", tmp_path, version=version, mirror=zenodo.url)
    assert not zenodo.requests


def test_a_damaged_split_is_mended(zenodo, tmp_path):
    download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)
    (tmp_path / "test/café.wav").write_bytes(b"cut")
    (tmp_path / "test/mine.txt").write_bytes(b"mine")
    download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)
    assert contents(tmp_path / "test") == {**CLIPS, "mine.txt": b"mine"}
    assert not (tmp_path / "development").exists()


def test_an_archive_fetched_by_hand_is_used_and_kept(zenodo, tmp_path):
    archive = tmp_path / "clotho_audio_test.7z"
    archive.write_bytes(zenodo.files.pop("/record/3865658/files/clotho_audio_test.7z"))
    download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)
    assert contents(tmp_path / "test") == CLIPS
    assert archive.exists()


@pytest.mark.parametrize("name", ["clotho_captions_evaluation.csv", "clotho_audio_test.7z", "evaluation/café.wav"])
def test_the_users_files_are_never_replaced(zenodo, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(AacpipeError, match="Move it away"):
        download("clotho", tmp_path, mirror=zenodo.url)
    assert (tmp_path / name).read_bytes() == b"mine"
    assert not zenodo.requests


def test_a_tampered_archive_is_not_unpacked(zenodo, tmp_path):
    zenodo.files["/record/3865658/files/clotho_audio_test.7z"] = seven_zip_of({"test/other.wav": b"other"})
    with pytest.raises(AacpipeError, match=r"clotho_audio_test\.7z arrived with the wrong checksum"):
        download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)
    assert not list(tmp_path.rglob("*.wav"))


@pytest.mark.parametrize("name", ["../escaped.wav", "test/../../escaped.wav", "..\\escaped.wav", "absolute", "link"])
def test_an_unsafe_archive_is_refused_whole(zenodo, tmp_path, name):
    members, link = {"test/fine.wav": b"fine"}, None
    if name == "link":
        link = tmp_path / "link"
        link.symlink_to(tmp_path)
    else:
        members[str(tmp_path / "escaped.wav") if name == "absolute" else name] = b"escaped"
    zenodo.serve("2.1", "clotho_audio_test.7z", seven_zip_of(members, link))
    with pytest.raises(AacpipeError, match="is a link or leads outside"):
        download("clotho", tmp_path / "clotho", splits=["test"], mirror=zenodo.url)
    assert not list(tmp_path.rglob("*.wav"))


def test_an_unreadable_archive_is_named(zenodo, tmp_path):
    zenodo.serve("2.1", "clotho_audio_test.7z", b"not an archive")
    with pytest.raises(AacpipeError, match=r"Cannot unpack .*clotho_audio_test\.7z"):
        download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)


def test_a_full_disk_does_not_cost_the_archive(zenodo, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
        with pytest.raises(AacpipeError, match="make room"):
            download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)
    zenodo.requests.clear()
    download("clotho", tmp_path, splits=["test"], mirror=zenodo.url)
    assert contents(tmp_path / "test") == CLIPS
    assert not zenodo.requests


def test_a_file_in_place_of_the_folder_is_named(zenodo, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(AacpipeError, match=r"Cannot write .*taken"):
        download("clotho", tmp_path / "taken", mirror=zenodo.url)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cloto", {}, "Did you mean 'clotho'"),
        ("clotho", {"version": "2"}, "Choose from: 2.1, 1"),
        ("clotho", {"version": "1", "splits": ["validation"]}, "no split 'validation'"),
        ("clotho", {}, r"pip install py7zr"),
        ("spice", {}, "takes no folder"),
    ],
)
def test_mistakes_are_caught_before_any_work(server, tmp_path, monkeypatch, name, options, message):
    monkeypatch.setitem(sys.modules, "py7zr", None)
    with pytest.raises(AacpipeError, match=message):
        download(name, tmp_path / "data", mirror=server.url, **options)
    assert not server.requests
    assert not list(tmp_path.iterdir())


def test_the_checksums_are_those_of_the_real_tables(shared_data):
    checked = 0
    for version, md5s in clotho.MD5S.items():
        for path in (shared_data / f"clotho-v{version}").glob("clotho_*.csv"):
            assert md5(path.read_bytes()) == md5s[path.name], path
            checked += 1
    assert checked >= 10


def test_corenlp_goes_into_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "user_cache_path", lambda name: tmp_path / name)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in (*catalogue.CORENLP_JARS, "other.jar", "../../escaped.jar"):
            archive.writestr(f"{catalogue.CORENLP_RELEASE}/{name}", f"inside {name}")
    address = f"/software/{catalogue.CORENLP_RELEASE}.zip"

    server.files[address] = buffer.getvalue().replace(
        b"inside stanford-corenlp-3.6.0-m", b"broken stanford-corenlp-3.6.0-m"
    )
    with pytest.raises(AacpipeError, match="damaged"):
        download("spice", mirror=server.url)
    with pytest.raises(AacpipeError, match="aacpipe download spice"):
        catalogue.find_corenlp()

    server.files[address] = buffer.getvalue()
    assert (
        download("spice", mirror=server.url)
        == download("spice", mirror=server.url)
        == tmp_path / "aacpipe/corenlp-3.6.0"
    )
    assert len(server.requests) == 2
    assert [jar.read_text() for jar in catalogue.find_corenlp()] == [
        f"inside {name}" for name in catalogue.CORENLP_JARS
    ]
    assert {path.name for path in tmp_path.rglob("*.*") if path.is_file()} - {".lock"} == set(catalogue.CORENLP_JARS)


def test_only_the_right_error_checker_is_kept_or_used(server, monkeypatch, tmp_path):
    monkeypatch.setattr(catalogue, "user_cache_path", lambda name: tmp_path)
    server.files[f"/{catalogue.FENSE_RELEASE}/{catalogue.CHECKER}"] = CONTENT
    with pytest.raises(AacpipeError, match="wrong checksum"):
        download("fense", mirror=server.url)
    monkeypatch.setattr(catalogue, "CHECKER_SHA256", hashlib.sha256(CONTENT).hexdigest())
    download("fense", mirror=server.url)
    assert catalogue.find_checker().read_bytes() == CONTENT
    catalogue.find_checker().write_bytes(b"another model")
    with pytest.raises(AacpipeError, match="download fense"):
        catalogue.find_checker()
