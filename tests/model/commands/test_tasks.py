"""Speech, translation and LaTeX through the commands."""

import json
import math
import shutil

import jiwer
import pytest
import sacrebleu
import torch
from click.testing import CliRunner
from factories import TINY, cli, cli_json, counts, finish, read_rows, replace_text, spawn, states, write_rows
from task_data import MAKERS, NUMBERS, SMALL, make_parallel, write_formula, write_lines

import aacpipe
from aacpipe.cli import main
from aacpipe.pipeline.corpora.reading import read_corpus

pytestmark = pytest.mark.slow

METRICS = {"speech": ["wer"], "translation": ["bleu"], "latex": ["bleu", "exact_match"]}


def weights(run):
    return torch.load(f"artifacts/runs/{run}/model.pt")["weights"]


def test_a_toy_translation_is_learned(here):
    make_parallel(here / "data", train=400)
    settings = "hidden=48", "steps=200", "batch_size=24", "validate_every=100", "learning_rate=0.01", "warmup_steps=10"
    found = cli_json("run", "data", "--preset=cfe-translation", *(f"--set={each}" for each in settings))["evaluate"]
    assert (found["split"], found["bleu"] > 80) == ("test_2016", True)
    assert aacpipe.load("cfe-translation").predict("one five two.") == "zwei fünf eins!"


@pytest.mark.parametrize("task", MAKERS)
def test_evaluate_predict_score_and_export_agree(learned, task):
    data = learned(task) / "data"
    assert set(states().values()) == {"fresh"}
    found = cli_json("evaluate", "--run=tiny", "--split=test", "-o", "p.csv", "--per-clip=c.csv")
    assert list(found["intervals"]) == [*METRICS[task], "accuracy", "perplexity"]
    assert cli_json("score", "p.csv", data)[METRICS[task][0]] == found[METRICS[task][0]]
    cli("evaluate", "--run=tiny", "--per-clip=c.csv")  # an earlier table of its kind may be replaced

    sources = [item.source for item in read_corpus(data).items if item.split.startswith("test")]
    expected = [text for _, text in read_rows(data.parent / "p.csv")[1:]]
    cli("export", "--run=tiny", "-o", "out")
    assert "aacpipe predict" in (data.parent / "out" / "README.md").read_text()
    assert aacpipe.load("out").predict(sources) == expected
    printed = cli("predict", *sources, "--run=tiny", "--run=out", "-j1").stdout.splitlines()
    assert [line.split("\t")[-1] for line in printed] == expected

    record = json.loads((data.parent / "artifacts/runs/tiny/run.json").read_text())
    validated = cli_json("evaluate", "--run=tiny", "--split", "held-out" if task == "speech" else "validation")
    assert validated["perplexity"] == pytest.approx(math.exp(record["best"]["word_loss"]), rel=1e-4)
    assert validated["accuracy"] == pytest.approx(record["best"]["accuracy"])


@pytest.mark.parametrize("task", MAKERS)
def test_the_stages_one_by_one_resume_exactly_and_fine_tune(learned, task):
    learned(task)
    assert not cli_json("build-vocab")["rebuilt"]
    cli("train", f"--preset=cfe-{task}", "--name=again", "--max-steps=1", *SMALL)
    cli("train", "--name=again")
    torch.testing.assert_close(weights("again"), weights("tiny"), rtol=0, atol=0)
    cli("train", "--init=tiny", "--set=steps=1", "--set=learning_rate=0")
    torch.testing.assert_close(weights("tiny-tuned"), weights("tiny"))


@pytest.mark.parametrize(
    "preset",
    [
        *("speech-manual", "speech-random-las", "translation-manual-lstm", "translation-random"),
        *("translation-transformer", "latex-manual-im2text", "latex-random"),
    ],
)
def test_the_papers_presets_and_baselines_run(learned, preset):
    learned(preset.split("-")[0])
    found = cli_json("run", "data", f"--preset=cfe-{preset}", "-j1", *SMALL)
    assert found["train"]["finished"]
    assert 1 < found["evaluate"]["perplexity"] < math.inf


def test_a_preset_of_the_paper_does_not_diverge_at_full_width(learned):
    learned("speech")
    settings = "steps=30", "batch_size=4", "validate_every=30", "learning_rate_decay=1"
    found = cli_json("run", "data", "--preset=cfe-speech-random", "-j1", *(f"--set={each}" for each in settings))
    even_guess = len(aacpipe.load("cfe-speech-random").models[0].words)
    assert found["evaluate"]["perplexity"] < even_guess


@pytest.mark.parametrize("preset", ["model1-cfe", "compact-cfe"])
def test_a_captioner_can_have_the_cfe(trained, preset):
    cli("run", "data", f"--preset={preset}", *TINY, "--set=steps=2")
    assert any(name.endswith("backwards.layers.3.direction") for name in weights(preset))


def test_fine_tuning_keeps_the_pieces_and_gains_characters(learned):
    here = learned("translation")
    for path in (here / "data").glob("*.de"):
        path.write_text(path.read_text().replace("eins", "zweins-ß"))
    found = cli_json("run", "data", "--init=tiny", "--set=steps=1")["train"]["best"]
    old, new = (aacpipe.load(run).models[0].words for run in ("tiny", "tiny-tuned"))
    assert new == [*old, "-", "ß"]
    evaluated = cli_json("evaluate", "--run=tiny-tuned", "--split=val")
    assert evaluated["perplexity"] == pytest.approx(math.exp(found["word_loss"]), rel=1e-4)


def test_train_takes_its_preset_and_its_tokens_from_the_earlier_stages(learned):
    learned("speech")
    cli("build-vocab", "--set=tokens=characters")
    assert cli_json("train", *SMALL)["run"] == "cfe-speech"
    assert max(map(len, aacpipe.load("cfe-speech").models[0].words[4:])) == 1
    cli("predict", "data/wav/test", "--run=cfe-speech", "-j1", "-o", "p.csv")
    assert cli_json("score", "p.csv", "data")["wer"] == cli_json("evaluate", "--run=cfe-speech")["wer"]
    assert "no file or folder ''" in cli("predict", "", "--run=tiny", code=1).stderr


def test_a_dataset_as_references_has_a_direction(here):
    output = make_parallel(here / "data") / "test_2016.en"
    assert cli_json("score", output, "data", "--source-language=de")["bleu"] == pytest.approx(100)


def test_training_needs_no_tokeniser_decoder_or_scorer(learned):
    shutil.rmtree(learned("translation") / "data")
    absent = ["librosa", "soundfile", "nltk", "sentencepiece", "sacrebleu", "jiwer", "PIL"]
    before = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    assert "finished" in finish(spawn("train", "--preset=cfe-translation", *SMALL, before=before))[0]


def test_an_edit_redoes_only_what_it_touches(learned):
    data = learned("translation") / "data"
    replace_text(data / "test_2016.en", ".", " again.")
    assert (states()["extract"], states()["train tiny"], counts()[0]) == ("stale", "fresh", 1)
    replace_text(data / "train.de", "!", "?")
    assert counts()[0] == 0
    assert "the translations of train or val changed" in cli("status").stdout


def test_one_artifacts_folder_serves_one_task_after_another(learned):
    here = learned("translation")
    before = cli("predict", "one two.", "--run=tiny").stdout
    cli("run", MAKERS["latex"](here / "images"), "--preset=cfe-latex", "-j1", *SMALL)
    assert cli("predict", "one two.", "--run=tiny").stdout == before
    assert cli_json("evaluate", "--run=tiny")["dataset"] == "data"
    assert "holds images, but these settings are for text" in cli("evaluate", "images", "--run=tiny", code=1).stderr
    assert "can't form an ensemble" in cli("predict", "x", "--run=tiny", "--run=cfe-latex", code=1).stderr


def test_each_line_of_text_gets_a_line(learned):
    here = learned("translation")
    first, last = aacpipe.load("tiny").predict(["one two.", "five 猫"])
    write_lines(here / "in.txt", ["one two.", "", "five 猫"])
    result = cli("predict", "in.txt", "--run=tiny", "-o", "out.de")
    assert ((here / "out.de").read_text(), "line 2" in result.stderr) == (f"{first}\n\n{last}\n", True)
    piped = CliRunner().invoke(main, ["predict", "-", "--run=tiny"], input="one two.\n\nfive 猫\n\n")
    assert piped.stdout == f"{first}\n\n{last}\n\n"
    assert cli_json("predict", "one two.", "five 猫", "--run=tiny")["captions"] == {"1": first, "2": last}
    assert "holds something else" in cli("predict", "in.txt", "--run=tiny", "-o", "in.txt", code=2).stderr
    for arguments, message in [
        (["predict", "lost.txt"], "There is no file of text lost.txt"),
        (["predict", " "], "the input is empty"),
        (["predict", "one", "--timestamps"], "not audio"),
        (["caption", "in.txt"], "Use `predict`"),
        (["evaluate", "--meteor"], "METEOR"),
    ]:
        assert message in cli(*arguments, "--run=tiny", code=1).stderr


def test_a_broken_image_fails_alone_in_predict(learned):
    here = learned("latex")
    write_formula(here / "new" / "good.JPG", ["x", "x"])
    (here / "new" / "bad.png").write_bytes(b"")
    found = cli_json("predict", "new", "--run=tiny", "-j1", code=1)
    assert (list(found["captions"]), found["failed"]) == (["good.JPG"], {"bad.png": "the file is empty"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--preset=model1", "with --preset cfe-translation"),
        ("--preset=cfe-speech", "holds text, but these settings are for audio"),
        ("--preset=compact --features=text", "Use --preset cfe-translation"),
        ("--preset=cfe-translation-im2text", "network.encoder=row-lstm does not suit"),
        ("--preset=cfe-translation --set=tokens=words", "text.tokens=words does not suit"),
    ],
)
def test_settings_for_another_task_are_refused(here, options, message):
    assert message in cli("run", make_parallel(here / "data"), *options.split(), code=1).stderr


REFERENCES = ["Ein Hund läuft über das Gras.", "Zwei Männer, ein Hut.", "x ^ { 2 } + \\alpha", "Es regnet heute sehr"]
GUESSES = ["Ein Hund läuft über Gras.", "zwei Männer, ein großer Hut.", "x ^ { 2 } + \\alpha", ""]


def test_the_scores_are_those_of_sacrebleu_and_jiwer(here):
    write_lines(here / "test.de", REFERENCES)
    write_lines(here / "guess.txt", GUESSES)
    write_rows(here / "guess.csv", [["file_name", "caption_predicted"], *enumerate(GUESSES, 1)])
    write_rows(here / "test.csv", [["file_name", "caption"], *enumerate(REFERENCES, 1)])
    expected = sacrebleu.corpus_bleu(GUESSES, [REFERENCES]).score
    assert cli_json("score", "guess.txt", "test.de")["bleu"] == pytest.approx(expected)
    assert cli_json("score", "guess.csv", "test.csv", "--task=translation")["bleu"] == pytest.approx(expected)
    wer = cli_json("score", "guess.csv", "test.de", "--task=speech")["wer"]
    assert wer == pytest.approx(100 * jiwer.wer(REFERENCES, GUESSES))
    latex = cli_json("score", "guess.txt", "test.csv", "--task=latex")
    assert latex["bleu"] == pytest.approx(sacrebleu.corpus_bleu(GUESSES, [REFERENCES], tokenize="none").score)
    assert latex["exact_match"] == 25
    write_lines(here / "guess.txt", GUESSES[1:])
    assert "has 3 lines, but test.de has 4" in cli("score", "guess.txt", "test.de", code=1).stderr


@pytest.mark.parametrize(("task", "metric"), [("translation", "bleu"), ("speech", "wer")])
def test_compare_finds_the_exact_chance(here, task, metric):
    """Of the 2 ** 4 ways to swap four differing lines, only none and all keep the whole gap."""
    right = [f"{' '.join(NUMBERS)} {line}" for line in range(9)]
    write_lines(here / "right.de", right)
    write_lines(here / "worse.de", [line.replace("two", "ten") for line in right[:4]] + right[4:])
    found = cli_json("compare", "worse.de", "right.de", "right.de", f"--task={task}", "--trials=4000")[metric]
    assert found["p_value"] == pytest.approx(2 / 16, abs=0.015)
