import inspect
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner
from listener import CAPTIONS, RATE, sound, tape, write

import aacpipe
from aacpipe import AacpipeError
from aacpipe.cli import main
from aacpipe.model.listening.model import Model

MANUAL = (Path(__file__).parents[3] / "docs/python.md").read_text(encoding="utf-8")
DOCUMENTED = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", MANUAL, re.MULTILINE))


def test_every_public_function_and_method_is_documented():
    methods = {name for name in vars(Model) if not name.startswith("_")}
    assert DOCUMENTED.keys() == {*aacpipe.__all__, *methods} - {"AacpipeError"}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_code_has_the_documented_signature(name):
    documented = inspect.signature(eval(f"lambda {DOCUMENTED[name]}: None")).parameters
    real = dict(inspect.signature(getattr(aacpipe if name in aacpipe.__all__ else Model, name)).parameters)
    real.pop("self", None)
    for place, (key, promised) in enumerate(documented.items()):
        assert real[key].kind == promised.kind
        if promised.kind == promised.POSITIONAL_OR_KEYWORD:
            assert list(real).index(key) == place
        if promised.default is not promised.empty:
            assert str(real[key].default) == str(promised.default)
    assert all(real[key].default is not inspect.Parameter.empty for key in real.keys() - documented.keys())


def test_every_path_may_start_with_a_tilde(listener, here, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(here))
    monkeypatch.chdir(write(here / "work/~take.wav", sound("bell", 99)).parent)
    model, clip = aacpipe.load("listener", artifacts="~/artifacts"), "~/data/dog0.wav"
    assert aacpipe.load([Path("~/artifacts/runs/listener")]).caption([clip, "~take.wav"]) == [
        "a dog barks",
        "a bell rings",
    ]
    assert model.predict(clip) == model.describe(Path(clip)).caption == model.timeline(clip)[0].caption
    assert model.events(clip) == model.events(here / clip[2:])
    assert [hit.name for hit in model.search(query="dog", paths=[clip])] == ["dog0.wav"]
    assert aacpipe.audio_features(clip).shape[:2] == (3, 64)
    assert aacpipe.score("~/data/captions.csv", "~/data/captions.csv")["clips"] == 60
    result = aacpipe.run("~/data", init="~/artifacts/runs/listener", max_steps=1, artifacts="~/artifacts", quiet=True)
    assert result["train"]["run"] == "listener-tuned"


def test_bytes_open_files_and_standard_input_are_recordings(listener):
    path = write(Path("dog.flac"), sound("dog", 99))
    with path.open("rb") as file:
        assert listener.caption([path.read_bytes(), io.BytesIO(path.read_bytes()), file]) == ["a dog barks"] * 3
    assert listener.events(path.read_bytes()) == listener.events(path)
    printed = CliRunner().invoke(main, ["caption", "-", "--run=listener", "--json"], input=path.read_bytes()).stdout
    assert json.loads(printed)["captions"] == {"-": "a dog barks"}


def test_one_bad_item_can_fail_alone(listener):
    items = [b"no audio", (sound("bell", 99), RATE), "gone.wav", io.StringIO(), 7]
    bad_bytes, good, *others = listener.caption(items, return_errors=True)
    assert good == "a bell rings"
    assert "the given bytes: it is damaged" in str(bad_bytes)
    assert all(isinstance(each, AacpipeError) for each in others)
    with pytest.raises(AacpipeError, match="the given bytes"):
        listener.caption(items)


def test_alternatives_keywords_and_decoding_settings(listener):
    clip = sound("dog", 99), RATE
    result = listener.describe(clip, alternatives=3, keywords=2)
    assert (result.caption, len(result.alternatives), set(result.keywords)) == ("a dog barks", 3, {"dog", "bark"})
    assert (listener.with_decoding(beam=1).decoding.beam, listener.decoding.beam) == (1, 4)
    with pytest.raises(AacpipeError, match="beam"):
        listener.with_decoding(baem=1)


def test_threads_may_share_a_model(listener):
    paths = [write(Path(f"new/{kind}.wav"), sound(kind, 99)) for kind in CAPTIONS]
    night = write(Path("night.wav"), tape(12, bell=2, dog=8))
    calls = [
        lambda: [hit.name for hit in listener.search("dog", "new")],
        lambda: [(each.start, each.caption) for each in listener.events(night)],
        *(lambda path=path: round(listener.describe(path).confidence, 4) for path in paths),
        lambda: listener.caption(paths),
    ]
    with ThreadPoolExecutor(6) as pool:  # first, so that the threads also race to load and to cache
        together = list(pool.map(lambda call: call(), calls * 4))
    assert together == [call() for call in calls] * 4
