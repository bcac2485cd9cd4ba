import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
from sklearn import metrics as sklearn

from aacpipe.model.scoring.events import Event, Tape, summarise_events
from aacpipe.model.scoring.labels import NONE_OF_THESE, summarise_labels, verdict_on
from aacpipe.pipeline.corpora.label_sets import spellings

LABELS = ["bell", "dog", "rain", "siren"]


def summary_of(*pairs, known=LABELS):
    """Each pair is a clip's true labels and those that it was given, with spaces between them."""
    truth, given = ([set(labels.split()) for labels in side] for side in zip(*pairs, strict=True))
    return summarise_labels(given, truth, known)


def test_the_figures_of_labels_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    true = random.random((300, 4)) < 0.3
    said = true ^ (random.random(true.shape) < 0.15)
    given, truth = ([set(np.array(LABELS)[row].tolist()) for row in side] for side in (said, true))
    summary = summarise_labels(given, truth, LABELS)
    assert summary["accuracy"] == pytest.approx(sklearn.accuracy_score(true, said))
    assert summary["macro_f1"] == pytest.approx(sklearn.f1_score(true, said, average="macro"))
    expected = np.transpose(sklearn.precision_recall_fscore_support(true, said))
    rows = [[summary["per_label"][label][key] for key in ("precision", "recall", "f1", "clips")] for label in LABELS]
    assert np.allclose(rows, expected)


def test_a_label_that_the_model_lacks_counts_as_none():
    summary = summary_of(("dog", "dog"), ("cat", ""), ("cat", "dog"), ("cat dog", "dog"), ("bell", ""))
    assert (summary["accuracy"], summary["unknown"]) == (0.6, ["cat"])
    assert summary["per_label"]["dog"] == {"clips": 2, "precision": 2 / 3, "recall": 1, "f1": 0.8}
    assert summary["per_label"]["bell"]["precision"] is None
    assert summary["none_of_these"] == {"clips": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5}
    assert summary["confusions"] == {
        NONE_OF_THESE: {NONE_OF_THESE: 1, "dog": 1},
        "bell": {NONE_OF_THESE: 1},
        "dog": {"dog": 2},
    }


def test_a_wrong_label_is_put_down_to_the_missed_one():
    assert summary_of(("dog rain", "dog siren"))["confusions"] == {"dog": {"dog": 1}, "rain": {"siren": 1}}
    assert summary_of(("dog", "dog siren"))["confusions"] == {"dog": {"dog": 1, "siren": 1}}


def test_only_the_labels_that_occur_make_the_macro_f1():
    assert summary_of(("dog", "dog"), ("dog", "dog siren"))["macro_f1"] == 1
    assert summary_of(("cat", ""), ("cow", "dog"))["macro_f1"] is None


@pytest.mark.parametrize(
    ("pairs", "is_deaf"),
    [
        ([("dog", "dog")] * 30 + [("bell", "dog")] * 30, True),
        ([("dog", "dog"), ("dog", "bell"), ("bell", "dog"), ("bell", "bell")] * 15, True),
        ([("dog", "dog")] * 30 + [("bell", "bell")] * 30, False),
        ([("dog", "dog")] * 180 + [("dog", "bell")] * 12 + [("bell", "bell")] * 10, False),  # below the constant's 0.95
        ([("dog", "dog")] * 9 + [("dog", "")], False),  # one class can't tell
        ([("cat", "dog")] * 9, False),
    ],
)
def test_the_verdict_is_only_for_a_model_that_beats_neither_deaf_system(pairs, is_deaf):
    assert bool(verdict_on(summary_of(*pairs))) == is_deaf


def test_labels_match_across_case_spacing_and_numbering_but_not_signs():
    asked = ["Dog bark", "004 - dog-bark", "ｄｏｇbark.", "C", "C#", "Cat", "cat", "owl"]
    known = ["dog_bark", "C#", "owl", "OWL"]
    assert list(spellings(known, asked).values()) == [*["dog_bark"] * 3, "C", "C#", "Cat", "Cat", "owl"]


def random_tape(random):
    """Events that often overlap their own kind, and detections of which many lie at the edge of a collar."""
    starts = random.uniform(0, 55, random.integers(25))
    truth = [Event(round(at, 1), round(at + random.uniform(0.2, 4), 1), random.choice(LABELS)) for at in starts]
    detected = []
    for start, end, label in [*truth, *truth[:5]]:
        start = max(round(start + random.normal(0, 0.2), 1), 0)
        end = max(round(end + random.normal(0, 0.8), 1), start + 0.1)
        detected.append(Event(start, end, label if random.random() < 0.8 else random.choice(LABELS)))
    return Tape(70, truth, detected[2:])


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_of_events_are_those_of_sed_eval(seed, monkeypatch):
    monkeypatch.setitem(sys.modules, "pkg_resources", MagicMock())  # which it imports only for its examples
    sed_eval = pytest.importorskip("sed_eval", reason="`make` installs it").sound_event
    random = np.random.default_rng(seed)
    tapes = [random_tape(random) for _ in range(6)]
    ours = summarise_events(tapes, LABELS)

    segments = sed_eval.SegmentBasedMetrics(LABELS, time_resolution=float(ours["segment_seconds"]))
    collars = ours["collars"]
    events = sed_eval.EventBasedMetrics(
        LABELS, t_collar=collars["start_seconds"], percentage_of_length=collars["end_share"]
    )
    for tape in tapes:
        sides = [
            [
                {"filename": "tape", "onset": start, "offset": end, "event_label": str(label)}
                for start, end, label in side
            ]
            for side in (tape.truth, tape.detected)
        ]
        segments.evaluate(*sides)
        events.evaluate(*sides)
    cases = [(ours, segments.results_overall_metrics(), events.results_overall_metrics())]
    by_label = ours["per_label"], segments.results_class_wise_metrics(), events.results_class_wise_metrics()
    cases += [[results[label] for results in by_label] for label in LABELS]
    for figures, of_segments, of_events in cases:
        assert 0 < figures["event_f1"] < figures["segment_f1"] < 1
        assert figures["segment_f1"] == pytest.approx(of_segments["f_measure"]["f_measure"])
        assert figures["segment_precision"] == pytest.approx(of_segments["f_measure"]["precision"])
        assert figures["error_rate"] == pytest.approx(of_segments["error_rate"]["error_rate"])
        assert figures["event_f1"] == pytest.approx(of_events["f_measure"]["f_measure"])


def test_a_false_alarm_overlaps_no_event_of_its_label():
    truth = [Event(10, 40, "dog"), Event(12, 13, "dog"), Event(50, 52, "bell"), Event(60, 62, "cat")]
    detected = [Event(30, 31, "dog"), Event(40, 41, "dog"), Event(50, 52, "dog"), Event(60, 62, "bell")]
    summary = summarise_events([Tape(900, truth, detected), Tape(900, [], [Event(1, 2, "rain")])], LABELS)
    assert (summary["events"], summary["found"], summary["false_an_hour"]) == (3, 1 / 3, 8)
    assert {label: each["false_an_hour"] for label, each in summary["per_label"].items()} == {
        "bell": 2,
        "dog": 4,
        "rain": 2,
    }
    assert (summary["unknown"], summary["per_label"]["rain"]["error_rate"]) == (["cat"], None)
