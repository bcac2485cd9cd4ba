"""Reading speech, parallel text and images, and cutting their texts into tokens."""

import librosa
import numpy as np
import pytest
import soundfile
from factories import cli, cli_json, counts, replace_text, write_rows, write_sound
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from task_data import formula_ink, make_im2latex, make_parallel, make_sphinx, write_lines

import aacpipe
from aacpipe.model.training.hold_out import by_speaker
from aacpipe.pipeline.base.errors import AacpipeError, InputError
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.corpora.splits import split_roles
from aacpipe.pipeline.features.extractors import extractor_for
from aacpipe.pipeline.features.ink import read_ink
from aacpipe.pipeline.features.speech import SpeechMel, SpeechSpectrogram
from aacpipe.pipeline.text.vocabulary import SPECIAL_WORDS, UNK, Vocabulary, learn_pieces, plain_words


def pairs(folder, **options):
    return [(item.name, item.source, *item.texts) for item in read_corpus(folder, TableOptions(**options)).items]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_parallel_text_in_any_encoding(here, encoding, ending):
    (here / "train.en").write_bytes(f"a door{ending}a  key ".encode(encoding))
    (here / "train.de").write_bytes(f"eine\tTür{ending}ein Schlüssel{ending * 3}".encode(encoding))
    assert pairs(here) == [("1", "a door", "eine Tür"), ("2", "a key", "ein Schlüssel")]


def test_only_a_line_feed_ends_a_line_and_an_empty_one_shifts_nothing(here):
    write_lines(here / "train.en", ["a\rb\u2028c\x85d\x0ce", " ", "third", "fourth"])
    write_lines(here / "train.de", ["erste", "zweite", "", "vierte", ""])
    assert pairs(here) == [("1", "a b c d e", "erste"), ("4", "fourth", "vierte")]
    told = cli("build-vocab", here).stderr
    assert all(f"{name}, line {line}" in told for name, line in [("train.en", 2), ("train.de", 3)])
    assert "Empty line (2)" in cli("check", here, code=1).stdout


@pytest.mark.parametrize("command", ["extract", "build-vocab", "check", "run --preset cfe-translation"])
def test_files_of_unequal_length_are_refused(here, command):
    write_lines(make_parallel(here / "data") / "val.de", ["eins"] * 5 + [""])
    told = cli(*command.split(), "data", code=1).stderr
    assert "val.en has 6 lines" in told
    assert "val.de has 5" in told
    assert not (here / "artifacts" / "features").exists()


def test_the_direction_of_translation(here):
    for language in ("de", "fr"):
        write_lines(here / f"corpus.{language}", [language])
    with pytest.raises(AacpipeError, match="--source-language"):
        pairs(here)
    assert pairs(here, target_language="de") == [("1", "fr", "de")]
    write_lines(here / "corpus.en", ["en"])
    assert pairs(here, target_language="fr") == [("1", "en", "fr")]
    with pytest.raises(AacpipeError, match="no files in the language 'es'"):
        pairs(here, source_language="es")


def test_a_table_or_plain_audio_is_not_taken_for_another_layout(here):
    write_sound(here / "a.wav")
    write_lines(here / "test.py", ["pass"])
    write_lines(here / "train.pt", ["weights"])
    assert read_corpus(here).layout == "audio folder"
    write_rows(make_parallel(here) / "captions.csv", [["file_name", "caption"], ["a.wav", "A tone"]])
    assert read_corpus(here).task.name == "captioning"


def test_transcripts_are_joined_by_id(here):
    before = pairs(make_sphinx(here, speakers=1))
    path = here / "etc" / "toy_train.transcription"
    lines = path.read_text().splitlines()
    write_lines(path, lines[::-1])
    assert pairs(here) == before
    assert before[0] == ("train/s0/train0", here / "wav/train/s0/train0.flac", lines[0][4:].split(" </s>")[0])
    for changed, message in [
        (lines[1:], "line 1: toy_train.transcription has no transcript"),
        ([*lines, "LOW (other)"], "line 4: toy_train.fileids lists no file"),
        (["LOW", *lines], "line 1 does not end in its utterance's id"),
    ]:
        write_lines(path, changed)
        with pytest.raises(AacpipeError, match=message):
            read_corpus(here)


def test_an_id_with_a_folder_tells_two_speakers_apart(here):
    write_lines(here / "etc" / "x.fileids", ["a/1", "b/1"])
    write_lines(here / "etc" / "x.transcription", ["BEE (b/1)", "AY (a/1)"])
    assert pairs(here) == [("a/1", None, "AY"), ("b/1", None, "BEE")]


def test_an_image_is_never_taken_from_another_splits_folder(here):
    write_lines(here / "formulas.lst", ["x", "y"])
    for number, split in enumerate(["train", "test"]):
        write_lines(here / f"{split}.lst", [f"0.png {number}"])
        write_lines(here / f"images_{split}" / "0.png", [])
    assert [source.parent.name for _, source, _ in pairs(here)] == ["images_train", "images_test"]
    write_lines(here / "0.png", [])
    with pytest.raises(AacpipeError, match="could be"):
        pairs(here)


def test_other_files_beside_parallel_text_are_passed_over(here):
    before = pairs(make_parallel(here))
    write_lines(here / "test_2016.output.de", ["eins"])
    write_rows(here / "sizes.csv", [["part", "lines"], ["all", "74"]])
    assert pairs(here, source_language="en") == before
    (here / "val.de").unlink()
    with pytest.raises(AacpipeError, match=r"val\.de is missing"):
        pairs(here)


def test_speakers_are_held_out_whole():
    clips = [("train", f"s{speaker}/{n}") for speaker in range(30) for n in range(5 + speaker % 3)]
    held_out = by_speaker(clips, 96)
    training = set(clips) - set(held_out)
    assert 12 <= len(held_out) <= 18
    assert not {name.split("/")[0] for _, name in training} & {name.split("/")[0] for _, name in held_out}
    assert not by_speaker([("train", f"wav/{n}") for n in range(50)], 96)


@pytest.mark.parametrize(
    ("line", "message"),
    [("test0.png 33", "has only 33 lines"), ("test0.png -1", "must be an image's name"), ("test1.png 0", "a second")],
)
def test_a_wrong_list_of_formulas_is_refused(here, line, message):
    replace_text(make_im2latex(here) / "test_filter.lst", "test0.png 28", line)
    with pytest.raises(AacpipeError, match=message):
        read_corpus(here)


def test_broken_images_fail_alone(here):
    images = make_im2latex(here / "data" / "unpacked") / "images"
    (images / "train0.png").write_bytes((images / "train0.png").read_bytes()[:60])
    (images / "train1.png").write_text("no image")
    Image.new("RGB", (9, 9), "red").save(images / "train2.png")
    (images / "train3.png").unlink()
    told = cli("extract", "data", "-j1", code=1).stderr
    for part in ("train0.png: the image is truncated", "train1.png: it is no PNG", "train2.png: the image is blank"):
        assert part in told
    assert counts("data", "-j1", code=1) == (0, 29, 1, 3)
    assert cli_json("check", "data", "-j1", code=1)["splits"]["train"]["readable"] == 20
    np.testing.assert_array_equal(aacpipe.open_features()["test", "test0.png"], read_ink(images / "test0.png")[None])


def test_a_formula_reads_the_same_in_any_colour_depth_or_size(here):
    ink = formula_ink(["x", "\\alpha", "{", "x"])

    def painted(paper, colour):
        return Image.fromarray((np.array(paper) + ink[..., None] * np.subtract(colour, paper)).astype(np.uint8))

    def read(image, name="a.png", **options):
        image.save(here / name, **options)
        return read_ink(here / name)

    plain = painted([255] * 3, [0] * 3)
    expected, turned = read(plain), Image.Exif()
    turned[0x0112] = 6
    assert expected.shape == (16, 56)
    for found in (
        read(painted([20, 20, 60], [250, 240, 0])),
        read(painted([0, 0, 0, 0], [0, 0, 0, 255])),
        read(painted([255, 255, 255, 0], [255, 255, 255, 255])),
        read(plain.convert("RGBA").crop((-200, -90, 300, 100))),  # a sheet within a clear margin
        read(plain.convert("P"), transparency=225),
        read(plain.convert("1")),
        read(plain.crop((-2, -2, plain.width + 2, plain.height + 2))),  # in a black frame
        read(Image.fromarray((60_000 - 50_000 * ink).astype(np.uint16))),
        read(plain.convert("CMYK"), "a.jpg", quality=98),
        read(plain.rotate(90, expand=True), "a.jpg", quality=98, exif=turned),
    ):
        np.testing.assert_allclose(found, expected, atol=0.06)
    for times in (2, 7):
        large = read(plain.resize((times * plain.width, times * plain.height)))
        assert large.shape == pytest.approx(expected.shape, rel=0.2)
    with pytest.raises(InputError, match="blank"):
        read(Image.new("LA", (1, 1)))
    assert read(Image.fromarray(np.eye(3, dtype=bool))).size


@pytest.mark.slow
def test_speech_features_are_the_papers_or_deaf_to_level(here):
    path = write_sound(here / "a.wav", seconds=7, rate=44_100, subtype="FLOAT")
    spectrum = np.abs(librosa.stft(librosa.load(path, sr=16_000)[0], n_fft=320, hop_length=160, window="hamming"))
    found = extractor_for(SpeechSpectrogram()).from_file(path)
    np.testing.assert_allclose(found[:, 0].T, np.log1p(spectrum), atol=1e-4)
    soundfile.write(here / "b.wav", soundfile.read(path)[0] / 100, 44_100, subtype="FLOAT")
    loud, quiet = map(extractor_for(SpeechMel()).from_file, (path, here / "b.wav"))
    assert (loud.shape, loud.dtype) == ((701, 1, 40), np.float32)
    np.testing.assert_allclose(loud, quiet, atol=0.01)


@settings(max_examples=20)
@given(st.lists(st.text("aäb.<>猫 \t", min_size=1), min_size=1, max_size=5))
def test_pieces_spell_their_text_exactly(texts):
    pieces = learn_pieces(texts, 30)
    assert pieces == learn_pieces(texts[::-1], 30)
    vocabulary = Vocabulary([*SPECIAL_WORDS, *sorted(pieces)], "subwords")
    assert [vocabulary.decode(vocabulary.encode(vocabulary.split(text))) for text in texts] == [
        " ".join(plain_words(text)) for text in texts
    ]


def test_the_longest_piece_comes_first_and_no_text_is_a_special_token():
    vocabulary = Vocabulary([*SPECIAL_WORDS, "▁", "▁a", "▁ab", "b", "bc", "c"], "subwords")
    assert vocabulary.split("abc cbc ?") == ["▁ab", "c", "▁", "c", "bc", "▁", "?"]
    assert Vocabulary.from_captions([["<eos>", "x"]], 1, "spaces").encode(["<eos>", "x"]) == [UNK, 4]


def test_the_real_corpora(shared_data):
    def sizes(dataset):
        assert all(item.source and item.texts for item in dataset.items)
        return [sum(item.split == split for item in dataset.items) for split in ("train", "val", "test")]

    an4, multi30k = read_corpus(shared_data / "an4"), read_corpus(shared_data / "multi30k")
    assert (sizes(an4), sizes(multi30k), len(multi30k.items)) == ([948, 0, 130], [29_000, 1_014, 0], 31_014)
    assert "fountain" in multi30k.items[7365].source
    assert "Wasserfontäne" in multi30k.items[7365].texts[0]


def test_wmts_yearly_tests_validate_and_test_and_other_pairs_are_named(here):
    for stem in ("train", "newstest2014", "newstest2013", "europarl", "dev/newstest2009"):
        for language in ("en", "de"):
            write_lines(here / f"{stem}.{language}", [stem])
    corpus = read_corpus(here)
    assert {item.split: item.source for item in corpus.items} == {
        "train": "train",
        "validation": "newstest2013",
        "newstest2014": "newstest2014",
    }
    assert split_roles(item.split for item in corpus.items).test == "newstest2014"
    assert [finding.name for finding in corpus.findings] == [
        str(here / "europarl.en"),
        str(here / "dev/newstest2009.en"),
    ]


def test_opennmts_names_and_im2latex_as_published_are_read(here):
    write_lines(here / "text/src-train.txt", ["one"])
    write_lines(here / "text/tgt-train.txt", ["eins"])
    assert pairs(here / "text") == [("1", "one", "eins")]
    write_lines(here / "math/im2latex_formulas.lst", ["x", "y"])
    write_lines(here / "math/im2latex_train.lst", ["1 60ee7 basic"])
    image = write_lines(here / "math/formula_images/60ee7.png", [])
    assert pairs(here / "math") == [("60ee7", image, "y")]


def test_a_huge_image_is_refused_before_it_is_decoded(here, monkeypatch):
    Image.new("1", (4001, 4000), 1).save(here / "huge.png")
    monkeypatch.delattr("PIL.ImageFile.ImageFile.load")
    with pytest.raises(InputError, match="limit of 16,000,000 pixels"):
        read_ink(here / "huge.png")
