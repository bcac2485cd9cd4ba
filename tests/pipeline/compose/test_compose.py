import json
import re
import shutil
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
from factories import cli, cli_json, read_rows, replace_text, write_rows, write_sound
from scipy.fft import next_fast_len

from aacpipe.pipeline.compose import compose as composing
from aacpipe.pipeline.compose import scene_folder
from aacpipe.pipeline.compose.english import clause_of, role_of
from aacpipe.pipeline.compose.scenes import RATE
from aacpipe.pipeline.corpora.reading import read_corpus

PITCHES = {"dog_bark": 800, "bell": 2200, "Bird": 6000, "hum": 130}
PHRASES = [["label", "phrase"], ["Dog bark", "A dog barks."], ["dog_bark", "a hound yelps"], ["bell", "a bell rings"]]


def record(path, label, number):
    """A tone that tells its label. Only the hum is steady."""
    time = np.arange(round((2.5 if label == "hum" else 0.6) * 16_000)) / 16_000
    fade = np.minimum(50 * np.minimum(time, time[::-1]), 1)  # a click would be of every pitch
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.pad(0.3 * np.sin(2 * np.pi * (PITCHES[label] + number) * time) * fade, 4000), 16_000)


@pytest.fixture
def sounds(here):
    for label in PITCHES:
        for number in range(6):
            record(here / "sounds" / label / f"{number}.wav", label, number)
    return here / "sounds"


def compose(*options, source="sounds", out="scenes", scenes=40):
    return cli_json("compose", source, out, f"--scenes={scenes}", "-j1", *options)


def manifest(folder="scenes"):
    return json.loads(Path(folder, "manifest.json").read_text())["scenes"]


def files(folder="scenes"):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def test_the_number_of_scenes_follows_that_of_the_sounds_within_bounds(sounds, monkeypatch):
    assert list(map(composing.usual_scenes, (24, 700, 50_000))) == [2000, 2100, 3000]
    monkeypatch.setattr(composing, "_FEWEST_SCENES", 1)
    assert cli_json("compose", "sounds", "scenes", "-j1")["scenes"] == 3 * 24


def test_the_audio_the_manifest_and_the_captions_agree(sounds):
    assert compose(scenes=100)["backgrounds"] == ["hum"]
    items = {item.name: item for item in read_corpus(Path("scenes")).items}
    for scene in manifest():
        samples, item = soundfile.read(Path("scenes", scene["file_name"]))[0], items[scene["file_name"]]
        assert len(samples) / RATE == pytest.approx(scene["seconds"], abs=1e-3)
        labels = [each["labels"][0] for each in scene["sounds"]]
        size = next_fast_len(len(samples), real=True)
        spectrum, hertz = np.fft.rfft(samples, size), np.fft.rfftfreq(size, 1 / RATE)
        is_clean = (scene["noise_db"] or -99) < -52 and not scene["other"]
        for label, pitch in PITCHES.items() if is_clean else ():
            band = np.fft.irfft(spectrum * (abs(np.log((hertz + 1) / pitch)) < 0.4), size)
            heard = np.flatnonzero(abs(band) > 0.015) / RATE
            spans = [(each["start"], each["end"]) for each in scene["sounds"] if each["labels"] == [label]]
            assert ([(heard[0], heard[-1])] if len(heard) else []) == [pytest.approx(span, abs=0.2) for span in spans]
            marks = [(start, end) for start, end, marked in scene["marks"] if marked == label]
            assert marks == [pytest.approx(span, abs=0.2) for span in spans]
        assert [label for *_, label in scene["marks"] if label] == labels
        words = [label.lower().replace("_", " ") for label in labels]
        assert [re.findall("dog bark|bell|bird|hum", text.lower()) for text in item.texts] == [words] * 5
        assert [tag.lower() for tag in item.tags] == words
    assert {each["role"] for scene in manifest() for each in scene["sounds"]} == {"event", "simultaneous", "background"}
    assert {sum(each["role"] != "background" for each in scene["sounds"]) for scene in manifest()} == {0, 1, 2, 3}
    assert any(not scene["sounds"] for scene in manifest())
    assert cli_json("check", "scenes", "-j1")["findings"] == []


def sources_by_split():
    found = defaultdict(set)
    for scene in manifest():
        found[scene["split"]].update(each["source"].partition("@")[0] for each in scene["sounds"])
    return found


def test_a_recording_and_its_copies_are_in_one_split(sounds):
    for number in range(6):
        shutil.copy(sounds / f"bell/{number}.wav", sounds / f"bell/{number}.wav.wav")
    assert {split: own["scenes"] for split, own in compose()["splits"].items()} == {
        "train": 32,
        "validation": 4,
        "test": 4,
    }
    splits = [{name.replace(".wav.wav", ".wav") for name in own} for own in sources_by_split().values()]
    assert sum(map(len, splits)) == len(set().union(*splits)) > 12


def test_the_stretches_of_a_tape_are_in_one_split(here):
    for tape in "abc":
        write_sound(here / f"tapes/{tape}.wav", ord(tape), seconds=4)
        (here / f"tapes/{tape}.txt").write_text("0\t1\tdog\n1\t2\tbell\n2\t3\tdog\n")
    compose(source="tapes")
    assert sorted(map(len, sources_by_split().values())) == [1, 2]
    assert "too few to keep any out" in cli("compose", "tapes/a.txt", "one", "--scenes=2").stderr


def test_the_stretches_of_a_tape_are_not_held_in_memory_together(here, monkeypatch):
    monkeypatch.setattr(scene_folder, "keep_small_blocks", lambda: None)  # whose untouched block would be counted
    write_sound(here / "tapes/a.wav", seconds=8)
    (here / "tapes/a.txt").write_text("0\t1\tdog\n")
    compose(source="tapes", scenes=1)  # imports don't count
    (here / "tapes/a.txt").write_text("".join(f"{n / 100}\t{n / 100 + 5}\tdog\n" for n in range(100)))
    tracemalloc.start()
    try:
        compose(source="tapes", scenes=1)
        assert tracemalloc.get_traced_memory()[1] < 100 * 5 * RATE  # half of their int16 samples
    finally:
        tracemalloc.stop()


def test_the_dataset_s_own_splits_are_kept(here):
    for split in ("dev", "eval"):
        for label in ("bell", "hum"):
            record(here / "sounds" / split / label / "x.wav", label, len(split))
    compose()
    assert sources_by_split() == {
        "train": {"dev/bell/x.wav", "dev/hum/x.wav"},
        "test": {"eval/bell/x.wav", "eval/hum/x.wav"},
    }


def test_it_is_seeded_and_mixes_only_what_has_changed(sounds):
    compose()
    first = files()
    cli("compose", "sounds", "again", "--scenes=40", "-j2", "--artifacts=other")
    assert files("again") == first
    assert (compose()["mixed"], files()) == (0, first)
    assert compose("--phrases", write_rows(Path("phrases.csv"), PHRASES))["mixed"] == 0
    assert compose(scenes=50)["mixed"] == 10
    record(sounds / "bell/new.wav", "bell", 9)
    assert 0 < compose(scenes=50)["mixed"] < 25
    assert compose("--seed=1", scenes=10)["mixed"] == 10
    assert len(files()) == 13


@pytest.mark.parametrize("header", [0, 1])
def test_phrases(sounds, header):
    write_rows(Path("phrases.csv"), [*PHRASES[header:], ["Birds", "a bird sings"]])
    result = cli("compose", "sounds", "scenes", "--scenes=20", "--phrases=phrases.csv", "-j1")
    assert "come from templates" in result.stdout
    assert "Birds. Did you mean 'Bird'" in result.stderr
    assert "No phrase is given for 2 labels" in result.stderr
    text = Path("scenes/captions.csv").read_text()
    assert all(words in text for words in (" a dog barks", "a hound yelps", "A bell rings"))
    assert "barks. " not in text


def refusal(*arguments):
    """The message, after making sure that no file has changed."""
    before = {path: content for path, content in files(".").items() if path.parts[0] != "artifacts"}
    message = cli("compose", *arguments, "--scenes=3", "-j1", code=1).stderr
    assert {path: content for path, content in files(".").items() if path.parts[0] != "artifacts"} == before
    return message


@pytest.mark.parametrize("name", ["train/10423-20240517.flac", "captions.csv", "manifest.json"])
def test_a_folder_of_the_user_s_is_refused(sounds, name):
    write_rows(Path("mine", name), [["mine"]])
    assert "holds something other" in refusal("sounds", "mine", "--force")
    Path("mine/.lock").touch()
    assert "holds something other" in refusal("sounds", "mine", "--force")


def test_only_what_the_manifest_lists_is_deleted_or_replaced(sounds):
    compose(scenes=3)
    own = [write_sound(Path(name)) for name in ("scenes/train/10423-20240517.flac", "outside.flac")]
    names = ["../outside.flac", "train/../../outside.flac", str(own[1].absolute())]
    replace_text(Path("scenes/manifest.json"), '"to_delete": []', f'"to_delete": {json.dumps(names)}')
    compose("--seed=1", "--force", scenes=3)
    assert all(path.exists() for path in own)
    assert len(files()) == 7
    compose(out="other", scenes=3)
    write_sound(Path("scenes", manifest("other")[0]["file_name"]))
    assert "was not written by" in refusal("sounds", "scenes", "--force")


def test_no_input_is_written_to(sounds):
    compose(scenes=5)
    table = write_rows(Path("labels.csv"), [["file_name", "label"], ["bell/0.wav", "bell"]])
    assert "within the dataset" in refusal("sounds", "sounds/scenes")
    assert "within the dataset" in refusal(table, "sounds/bell/scenes", "--audio-dir=sounds")
    Path("alias").symlink_to("scenes")
    assert "is an input" in refusal("scenes/captions.csv", "alias", "--force")
    assert "is an input" in refusal("sounds", "scenes", "--phrases=alias/captions.csv", "--force")
    write_rows(table, [["file_name", "label"], [f"scenes/{manifest()[0]['file_name']}", "bell"]])
    assert "is an input" in refusal(table, "scenes", "--force")
    assert compose(source=table, out="beside", scenes=1)["mixed"] == 1
    record(Path("store/more/0.wav"), "bell", 9)
    (sounds / "linked").symlink_to("../store")
    assert "within the dataset" in refusal("sounds", "store/scenes")
    Path("new").mkdir()
    Path("new/train").symlink_to("../sounds/bell")
    assert "is a link" in refusal("sounds", "new")


def test_an_edit_is_known_after_a_move_and_without_the_cache(sounds, monkeypatch):
    compose(scenes=3)
    Path("scenes").rename("moved")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("elsewhere").absolute()))
    compose(out="moved", scenes=4)
    assert len(files("moved")) == 7
    replace_text(Path("moved/captions.csv"), "train,", "test,")
    assert "was changed after" in refusal("sounds", "moved")
    assert compose("--force", out="moved", scenes=4)["mixed"] == 0


def test_a_folder_whose_manifest_has_no_key_is_updated_and_its_table_kept(sounds):
    compose(scenes=3)
    path, table = Path("scenes/manifest.json"), Path("scenes/captions.csv").read_bytes()
    stored = json.loads(path.read_text())
    path.write_text(json.dumps({key: stored[key] for key in ("about", "dataset", "seed", "scenes")}))
    compose("--seed=1", scenes=3)
    assert (len(files()), files()[Path("captions.csv.old-1")]) == (7, table)


@pytest.mark.parametrize("written", range(6))
def test_a_stopped_command_leaves_nothing_behind_once_another_has_run(sounds, monkeypatch, written):
    compose("--seed=2", out="clean", scenes=3)
    compose(scenes=3)
    publish, calls = scene_folder.publish, iter(range(written))

    def stopping(path, content):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        publish(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(scene_folder, "publish", stopping)
        cli("compose", "sounds", "scenes", "--scenes=3", "--seed=1", "-j1", code=130)
    compose("--seed=2", scenes=3)
    assert files() == files("clean")


def test_a_guard_does_not_enter_the_captions(sounds):
    (sounds / "bell").rename(sounds / "=bell")
    compose()
    assert "'=bell" in Path("scenes/captions.csv").read_text()
    assert not any("'" in text for item in read_corpus(Path("scenes")).items for text in (*item.texts, *item.tags))


def test_sounds_that_cannot_be_used_are_named(sounds):
    (sounds / "bell/0.wav").write_bytes(b"")
    soundfile.write(sounds / "bell/1.wav", np.zeros(8000), 8000)
    write_sound(sounds / "loose.wav")
    told = cli("compose", "sounds", "scenes", "--scenes=1", "-j1").stderr
    assert all(words in told for words in ("0.wav: the file is empty", "1.wav: it is silent", "1 clip without a label"))
    assert "has no labels" in cli("compose", "sounds/hum", "other", code=1).stderr


def test_a_role_is_given_or_goes_by_the_label_or_else_by_steadiness(sounds):
    def roles(*options):
        compose(*options)
        found = {(each["labels"][0], each["role"]) for scene in manifest() for each in scene["sounds"]}
        return [{label for label, own in found if own == role} for role in ("event", "background")]

    (sounds / "Bird").rename(sounds / "fire alarm")
    assert roles() == [{"bell", "dog_bark", "fire alarm"}, {"hum"}]
    (sounds / "hum").rename(sounds / "Brummen")
    assert roles() == [{"bell", "dog_bark", "fire alarm", "Brummen"}, {"Brummen"}]
    write_rows(Path("phrases.csv"), [["label", "phrase", "role"], ["bell", "bells ring", "Background"]])
    assert roles("--phrases=phrases.csv") == [{"dog_bark", "fire alarm", "Brummen"}, {"bell"}]


URBAN = (
    "air_conditioner car_horn children_playing dog_bark drilling engine_idling gun_shot jackhammer siren street_music"
)


def test_the_words_of_a_label_choose_its_role():
    backgrounds = [label for label in URBAN.split() if role_of(label) in ("background", "both")]
    assert backgrounds == ["air_conditioner", "children_playing", "engine_idling", "street_music"]
    assert set(map(role_of, ["rain", "sea_waves", "fire_crackling", "crackling_fire", "wind"])) == {"background"}
    assert set(map(role_of, ["siren noise", "foghorn at sea", "gun fire", "fire engine", "Sirene"])) == {"event"}


def test_a_steady_signal_is_no_background_and_nor_are_most_labels(here):
    for place, label in enumerate(["siren", "car_horn", "drilling", "jackhammer", "saw"]):
        record(here / f"sounds/{label}/0.wav", "hum", place)
    assert compose(scenes=1)["backgrounds"] == ["drilling"]


@pytest.mark.parametrize(
    ("label", "clause"),
    [
        ("engine_idling", "an engine is idling"),
        ("children_playing", "children are playing"),
        ("drilling", "drilling is heard"),
        ("car_horn", "a car horn sounds"),
        ("002 - Baby cry", "a baby cries"),
        ("toilet_flush", "a toilet flushes"),
        ("sea_waves", "sea waves break"),
        ("footsteps", "footsteps are heard"),
        ("pouring_water", "pouring water is heard"),
        ("Northern Lapwing", "a northern lapwing is heard"),
        ("rain on a roof", "rain on a roof is heard"),
        ("AMRE", "AMRE is heard"),
        ("A dog barks twice.", "A dog barks twice"),
        ("A dog is barking", "A dog is barking"),
    ],
)
def test_a_label_without_a_phrase_becomes_a_clause(label, clause):
    assert clause_of(label) == clause


def stored_phrases():
    return read_corpus(Path("scenes")).phrases


@pytest.mark.parametrize("options", [[], ["--phrases=scenes/phrases.csv"]])
def test_the_phrases_are_written_for_the_user_to_edit(sounds, options):
    compose(scenes=10)
    path, first = Path("scenes/phrases.csv"), files()
    assert read_rows(path)[:3] == [
        ["label", "phrase", "role"],
        ["Bird", "a bird is heard", "event"],
        ["bell", "a bell rings", "event"],
    ]
    compose(*options, scenes=10)
    assert files() == first
    replace_text(path, "role", "role,note")
    replace_text(path, "a bell rings,event", "a gong booms,background,mine\nbell,a bell tolls,,\nowl,an owl hoots,,")
    edited = path.read_text()
    assert compose(*options, scenes=10)["backgrounds"] == ["bell", "hum"]
    assert (path.read_text(), stored_phrases()["bell"]) == (edited, ("a gong booms", "a bell tolls"))
    assert "bell rings" not in Path("scenes/captions.csv").read_text()
    record(sounds / "siren/0.wav", "bell", 9)
    compose(*options, scenes=10)
    assert read_rows(path)[2] == ["bell", "a gong booms", "background", "mine"]
    assert read_rows(path)[-1] == ["siren", "a siren sounds", "event", ""]
    assert sorted(stored_phrases()) == sorted([*PITCHES, "siren"])
    assert cli_json("check", "scenes", "-j1")["findings"] == []


def test_other_phrases_replace_the_file_but_edits_are_kept_in_a_copy(sounds):
    other, path = write_rows(Path("other.csv"), PHRASES), Path("scenes/phrases.csv")
    compose(scenes=1)
    compose("--phrases", other, scenes=1)
    compose(scenes=1)
    assert stored_phrases()["dog_bark"] == ("A dog barks", "a hound yelps")
    assert not list(path.parent.glob("*.old-*"))
    replace_text(path, "hound", "puppy")
    record(sounds / "siren/0.wav", "bell", 9)
    compose(scenes=1)
    compose("--phrases", other, "--force", scenes=1)
    assert ("hound" in path.read_text(), "puppy" in Path("scenes/phrases.csv.old-1").read_text()) == (True, True)


def test_a_folder_with_only_the_user_s_phrases_is_taken(sounds):
    path = Path("scenes/phrases.csv")
    path.parent.mkdir()
    path.write_bytes(mine := "label;caption;name\r\nbell;a café's bell rings;0.wav\r\n".encode("utf-8-sig"))
    compose(scenes=3)
    assert stored_phrases()["bell"] == ("a café's bell rings",)
    assert (len(read_rows(path)), Path("scenes/phrases.csv.old-1").read_bytes()) == (5, mine)
    assert cli_json("check", "scenes", "-j1")["findings"] == []


def test_labels_that_are_spelt_alike_keep_their_own_phrases(sounds):
    (sounds / "bell").rename(sounds / "tone+")
    (sounds / "Bird").rename(sounds / "tone-")
    compose(scenes=1)
    compose(scenes=1)
    assert stored_phrases()["tone+"] == ("tone+ is heard",)
