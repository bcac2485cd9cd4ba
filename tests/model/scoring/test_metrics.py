"""BLEU, ROUGE-L and CIDEr-D against pycocoevalcap and the published table, and the statistics around them."""

import csv
import itertools
import json
import random
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
from factories import compare_captions, score_captions

from aacpipe.model.commands.score import ScoreRequest, score_files
from aacpipe.model.scoring.captions import best_constant_caption, main_metrics, python_metrics, score_baselines
from aacpipe.model.scoring.cider import cider_of_each_as_constant
from aacpipe.model.scoring.metric import Metric, bootstrap_intervals, randomisation_p_values
from aacpipe.model.scoring.ngrams import Ngrams
from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.base.tasks import CAPTIONING, SPEECH, TRANSLATION

WORDS = ["a", "dog", "barks", "rain", "falls", "loudly", "1\xa01/2"]


def cider_d(predictions, references):
    return main_metrics(CAPTIONING, predictions, references)["cider_d"].corpus


def random_corpus(seed, clips, *, shortest=0, words=WORDS):
    """Few words, so that n-grams match and repeat."""
    choose = random.Random(seed)

    def caption():
        return " ".join(choose.choices(words, k=choose.randint(shortest, 9)))

    names = [f"{number}.wav" for number in range(clips)]
    references = {name: [caption() for _ in range(choose.randint(1, 5))] for name in names}
    return {name: caption() for name in names}, references


@pytest.mark.parametrize(("seed", "clips"), [(0, 1), (1, 2), (2, 7), (3, 400)])
def test_corpus_and_clip_scores_equal_pycocoevalcaps(seed, clips):
    pytest.importorskip("pycocoevalcap", reason="needs the extra java-metrics")
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    predictions, references = random_corpus(seed, clips)
    theirs = (references, {name: [caption] for name, caption in predictions.items()})
    expected = {f"bleu_{n}": pair for n, pair in enumerate(zip(*Bleu().compute_score(*theirs), strict=True), 1)}
    expected |= {"rouge_l": Rouge().compute_score(*theirs), "cider_d": Cider().compute_score(*theirs)}

    metrics = python_metrics(list(predictions.values()), list(references.values()))
    assert metrics.keys() == expected.keys()
    for name, (corpus, per_clip) in expected.items():
        assert metrics[name].corpus == pytest.approx(corpus, rel=1e-9, abs=1e-12), name
        np.testing.assert_allclose(metrics[name].per_clip, per_clip, rtol=1e-9, atol=1e-12, err_msg=name)


def test_a_real_systems_official_scores(shared_data):
    predictions = shared_data / "conette_clotho_evaluation.csv"
    scores = score_files(predictions, ScoreRequest(shared_data / "clotho-v2.1/clotho_captions_evaluation.csv"))
    official = [0.6051047, 0.4019569, 0.2716315, 0.1788489, 0.3965837, 0.4817959]
    assert list(scores.corpus.values()) == pytest.approx(official, abs=1e-7)
    with predictions.open(encoding="utf-8", newline="") as file:
        rows = {row["file_name"]: row for row in csv.DictReader(file)}
    for metric in ("cider_d", "rouge_l"):
        clips = zip(scores.predictions, scores.per_clip[metric], strict=True)
        differing = [name for name, score in clips if abs(score - float(rows[name][metric])) > 1e-6]
        assert differing == ["Radio Garble.wav"]  # there the file's own columns depart from pycocoevalcap too


def test_perfect_and_empty_predictions(caplog):
    references = {"a": ["A dog barks very loudly."], "b": ["Rain falls on the roof."]}
    perfect = score_captions({"a": "a dog barks very loudly", "b": "rain falls on the roof"}, references)
    assert list(perfect.corpus.values()) == pytest.approx([1, 1, 1, 1, 1, 10])
    assert "CIDEr-D means little on 2 clips" in caplog.text
    assert set(score_captions({"a": "", "b": "?"}, references).corpus.values()) == {0}
    assert "2 predictions without a word" in caplog.text


def test_the_quick_cider_is_the_same_and_silent(caplog):
    corpus = random_corpus(0, 5)
    quick = cider_d(*corpus)
    assert not caplog.records
    assert quick == score_captions(*corpus).corpus["cider_d"] > 0


@pytest.mark.parametrize(
    ("references", "message"),
    [({}, "nothing to score"), ({"a": []}, "have none"), ({"a": "rain"}, "a list"), ({"b": ["x"]}, "no prediction")],
)
def test_unscorable_input_is_refused(references, message):
    with pytest.raises(AacpipeError, match=message):
        score_captions({"a": "rain"}, references)


def test_scores_are_seeded_and_printable():
    corpus = random_corpus(0, 60)
    scores = score_captions(*corpus)
    assert scores == score_captions(*corpus)
    assert scores.intervals != score_captions(*corpus, seed=1).intervals
    printed = json.loads(json.dumps(scores.as_json(), allow_nan=False))
    assert printed["clips"] == 60
    assert all(low < printed[name] < high for name, (low, high) in printed["intervals"].items())
    lines = scores.describe().splitlines()
    assert len({len(line) for line in lines[:-1]}) == 1  # the vocabulary has no interval
    assert lines[-2].split()[:2] == ["CIDEr-D", f"{scores.corpus['cider_d']:.4f}"]


def test_the_interval_of_a_mean_is_the_textbook_one():
    values = np.random.default_rng(0).normal(size=2000)
    margin = 1.96 * values.std() / np.sqrt(len(values))
    interval = bootstrap_intervals({"mean": Metric.mean_of(values)})["mean"]
    assert interval == pytest.approx((values.mean() - margin, values.mean() + margin), abs=margin / 8)


def test_randomisation_approaches_the_exact_test():
    (a, references), (b, _) = random_corpus(0, 7, shortest=4), random_corpus(1, 7, shortest=4)

    def measure(captions):
        return python_metrics(list(captions), list(references.values()))

    gaps = []  # of all 128 ways to swap; the first is the observed one
    for ways in itertools.product(*([pair, pair[::-1]] for pair in zip(a.values(), b.values(), strict=True))):
        first, second = map(measure, zip(*ways, strict=True))
        gaps.append([abs(first[name].corpus - second[name].corpus) for name in first])
    exact = (np.array(gaps) >= np.array(gaps[0]) - 1e-12).mean(axis=0)
    assert list(randomisation_p_values(measure(a.values()), measure(b.values()), 10_000).values()) == pytest.approx(
        exact, abs=0.02
    )


def test_comparison_tells_a_better_system_from_an_equal_one():
    guesses, references = random_corpus(0, 60, shortest=4)
    oracle = {name: captions[0] for name, captions in references.items()}
    assert set(compare_captions(guesses, guesses, references).p_values.values()) == {1}
    comparison = compare_captions(guesses, oracle, references, trials=999)
    assert set(comparison.p_values.values()) == {0.001}
    assert comparison.as_json()["cider_d"]["difference"] == cider_d(oracle, references) - cider_d(guesses, references)
    assert "0.0010" in comparison.describe()


def test_the_constant_caption_is_the_best_by_exhaustive_search():
    _, training = random_corpus(4, 15, words=WORDS[:-1])
    candidates = [caption for captions in training.values() for caption in captions]
    exhaustive = [cider_d(dict.fromkeys(training, caption), training) for caption in candidates]
    assert cider_of_each_as_constant(Ngrams([], list(training.values()))) == pytest.approx(exhaustive)
    assert best_constant_caption(training) == candidates[np.argmax(exhaustive)]


@pytest.mark.parametrize("size", [2, 3, 100])
def test_shuffling_moves_every_caption(size):
    predictions = {str(clip): f"caption {clip}" for clip in range(size)}
    references = {name: [caption] for name, caption in predictions.items()}
    shuffled = score_baselines(predictions, references, references).shuffled.predictions
    assert sorted(shuffled.values()) == sorted(predictions.values())
    assert all(shuffled[name] != caption for name, caption in predictions.items())


def test_a_model_that_hears_beats_both_baselines():
    (_, references), (_, training) = random_corpus(0, 60, shortest=4), random_corpus(1, 30, shortest=4)
    oracle = {name: captions[0] for name, captions in references.items()}
    baselines = score_baselines(oracle, references, training)
    printed = baselines.as_json()
    assert printed["constant"]["caption"] == best_constant_caption(training)
    assert printed["constant"]["cider_d"] == cider_d(dict.fromkeys(oracle, baselines.constant_caption), references)
    assert sorted(baselines.shuffled.predictions.values()) == sorted(oracle.values())
    assert max(printed["constant"]["cider_d"], printed["shuffled"]["cider_d"]) < cider_d(oracle, references) / 2
    assert repr(baselines.constant_caption) in baselines.describe()


def test_scoring_loads_no_heavy_package():
    program = (
        "import sys, aacpipe.model.commands.score, aacpipe.model.scoring.captions;"
        "print(*{'torch', 'nltk', 'librosa', 'soundfile', 'h5py', 'requests'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""


def test_scripts_without_spaces_are_scored_by_character_and_the_result_says_so():
    references = {"a": ["小猫在窗边叫。"], "b": ["風が木の葉を揺らす"], "c": ["ฝนตกบนหลังคา"]}
    predictions = {"a": "小猫在门边叫", "b": "風が 木の葉を揺らす。", "c": "ฝนตกบนหลังคา"}
    scores = score_captions(predictions, references)
    assert scores.per_clip["bleu_1"] == pytest.approx([5 / 6, 1, 1])
    assert cider_d(predictions, references) == scores.corpus["cider_d"] > 5
    assert (scores.as_json()["by_character"], "each character" in scores.describe()) == (True, True)
    assert score_captions(predictions, references, task=SPEECH).per_clip["wer"][0] == pytest.approx(100 * 2 / 7)


def test_chinese_bleu_is_sacrebleus_zh():
    references, predictions = (
        ["他在2024年去了北京, 看到了snow。", "火车晚点了。"],
        ["他在2024年到了北京, 看到了snow。", "火车又晚点了"],
    )
    named = dict(zip("ab", predictions, strict=True)), {"a": references[:1], "b": references[1:]}
    expected = sacrebleu.corpus_bleu(predictions, [references], tokenize="zh").score
    assert score_captions(*named, task=TRANSLATION).corpus["bleu"] == pytest.approx(expected)


def test_a_few_such_characters_in_english_change_nothing():
    scores = score_captions({"a": "a sign says 出", "b": "rain"}, {"a": ["a sign says 出口"], "b": ["rain"]})
    assert (scores.by_character, scores.per_clip["bleu_1"][0]) == (False, pytest.approx(3 / 4))
