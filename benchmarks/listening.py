"""Events, confidence, search and lower sample rates, with the ESC-10 model that `esc.py` has left in a folder.

Methods and thresholds were chosen with --fold 4. The model has not heard fold 5, nor was anything chosen on it.
"""

import argparse
import json
import tempfile
from pathlib import Path

import librosa
import numpy as np
import soundfile
from esc import labels_by_phrase, labels_in, recordings
from scipy.stats import mannwhitneyu
from tapes import BACKGROUNDS, RATE, sounds_of, tape

import aacpipe

# Each label of ESC-10, with its name in ESC-50 and a query in other forms than the phrases have.
KNOWN = {
    "dog_bark": ("dog", "barking dogs"),
    "baby_cry": ("crying_baby", "babies crying"),
    "clock_tick": ("clock_tick", "ticking clock"),
    "person_sneeze": ("sneezing", "a sneeze"),
    "helicopter": ("helicopter", "helicopters"),
    "chainsaw": ("chainsaw", "chainsaws"),
    "rooster": ("rooster", "crowing rooster"),
    "rain": ("rain", "raining"),
    "sea_waves": ("sea_waves", "sea waves"),
    "fire_crackling": ("crackling_fire", "crackling fire"),
}
PHRASES = labels_by_phrase(KNOWN, Path(__file__).with_name("esc10_phrases.csv"))
LABELS = {name: label for label, (name, _) in KNOWN.items()}
TAPES = 3  # of each background
LOWEST = 1e-9  # as a minimum of confidence, it keeps the caption that the confidence is of


def named(result):
    return labels_in(result.caption, PHRASES)


def auroc(higher, lower):
    return mannwhitneyu(higher, lower).statistic / len(higher) / len(lower)


def average_precision(is_relevant):
    is_relevant = np.array(is_relevant)
    return (is_relevant.cumsum() / np.arange(1, len(is_relevant) + 1))[is_relevant].mean()


def overlap(first, second):
    return max(min(first.end, second.end) - max(first.start, second.start), 0)


def of_fold(dataset, fold):
    return [(label, file) for own, label, file in recordings(dataset) if own == fold]


def events(model, options):
    sounds = sounds_of(options.esc10, options.fold)
    for kind, gain_db in [*((kind, 0) for kind in BACKGROUNDS), ("hiss", -26)]:
        rows, captioned, quiet = [], 0, 0
        for seed in range(TAPES):
            samples, truth = tape(sounds, kind, seed)
            found = model.events((samples * 10 ** (gain_db / 20), RATE))
            for event in truth:
                own = [each for each in found if overlap(each, event)]
                is_named = any(event.label in named(each) for each in own)
                rows.append([is_named, any(abs(each.start - event.start) <= 1 for each in own)])
            captioned += sum(each.end - each.start - sum(overlap(each, event) for event in truth) for each in found)
            quiet += len(samples) / RATE - sum(event.end - event.start for event in truth)
        is_named, is_on_time = np.mean(rows, axis=0)
        figures = {"named": is_named, "start_within_1_s": is_on_time, "quiet_captioned": captioned / quiet}
        yield f"over {kind} at a gain of {gain_db} dB", figures

    steady = [(label, each) for label, each in sounds if label in ("rain", "sea_waves", "helicopter", "fire_crackling")]
    found = [model.events((np.resize(0.5 * samples, 60 * RATE), RATE)) for _, samples in steady]
    covered = [sum(each.end - each.start for each in own) / 60 for own in found]
    yield "one sound for a whole minute", {"covered": np.mean(covered)}
    empty = [tape(sounds, kind, 0, count=0)[0] for kind in BACKGROUNDS if kind != "rain"]
    yield "only hiss, hum or drift", {"segments": sum(len(model.events((samples, RATE))) for samples in empty)}


def confidence(model, options):
    """All of it is at 16 kHz."""
    clips = of_fold(options.esc50, options.fold)
    speech = sorted(options.speech.rglob("*.flac"))[int(options.fold) :: 12]
    results = list(zip(clips, model.describe([file for _, file in clips], min_confidence=LOWEST), strict=True))
    known = np.array([each.confidence for (name, _), each in results if name in LABELS])
    right = np.array([named(each) == [LABELS[name]] for (name, _), each in results if name in LABELS])
    others = [each.confidence for (name, _), each in results if name not in LABELS]
    spoken = [each.confidence for each in model.describe(speech)]
    unknown = {"other_classes": others, "speech": spoken, "both": others + spoken}
    yield "AUROC of known sounds against", {name: auroc(known, each) for name, each in unknown.items()}
    yield "mean confidence", {name: np.mean(each) for name, each in ({"known": known} | unknown).items()}
    shares = {"known": known, "unknown": np.array(unknown["both"])}
    yield "kept by a threshold of 0.8", {name: np.mean(each >= 0.8) for name, each in shares.items()}
    yield "known clips", {"right": right.mean(), "auroc_right_against_wrong": auroc(known[right], known[~right])}

    scenes = json.loads((options.folder / "scenes/manifest.json").read_text())["scenes"]
    scenes = [each for each in scenes if each["split"] == ("test" if options.fold == "5" else "validation")]
    results = model.describe([options.folder / "scenes" / each["file_name"] for each in scenes], min_confidence=LOWEST)
    there = [{sound["labels"][0] for sound in each["sounds"]} for each in scenes]
    # As calibration has it: no sound that is not there, and half or more of those that are.
    said = [set(named(each)) for each in results]
    right = np.array(
        [set() < own <= truth and 2 * len(own) >= len(truth) for own, truth in zip(said, there, strict=True)]
    )
    sure = np.array([each.confidence for each in results])
    yield "scenes", {"auroc_right_against_wrong": auroc(sure[right], sure[~right])}
    for quarter in np.array_split(sure.argsort(), 4):
        yield "a quarter of the scenes", {"confidence": sure[quarter].mean(), "right": right[quarter].mean()}


def search(model, options):
    for title, dataset in (("ESC-10", options.esc10), ("ESC-50", options.esc50)):
        labels = {str(file): LABELS.get(label, label) for label, file in of_fold(dataset, options.fold)}
        ranked = {label: model.search(query, list(labels), top=len(labels)) for label, (_, query) in KNOWN.items()}
        precisions = [average_precision([labels[hit.path] == label for hit in hits]) for label, hits in ranked.items()]
        yield f"among the clips of {title}", {"mean_average_precision": np.mean(precisions)}

    sounds, precisions = sounds_of(options.esc10, options.fold), []
    with tempfile.TemporaryDirectory() as folder:
        for kind in BACKGROUNDS:
            samples, truth = tape(sounds, kind, 0)
            soundfile.write(path := Path(folder, f"{kind}.flac"), samples, RATE)
            for label in {event.label for event in truth}:
                left, relevant = [event for event in truth if event.label == label], []
                for hit in model.search(KNOWN[label][1], path, top=1000):  # each event counts once
                    relevant.append(any(overlap(hit, event) for event in left))
                    left = [event for event in left if not overlap(hit, event)]
                precisions.append(average_precision(relevant))
    yield "among the moments of a tape", {"mean_average_precision": np.mean(precisions)}


def like(model, options):
    """Each clip is the example for the others of its fold, less those that were cut from its own recording."""
    for title, dataset in (("ESC-10", options.esc10), ("ESC-50", options.esc50)):
        labels, precisions = {file: label for label, file in of_fold(dataset, options.fold)}, []
        for example, label in labels.items():
            hits = [Path(hit.path) for hit in model.search(None, list(labels), top=len(labels), like=example)]
            others = (hit for hit in hits if hit.name.split("-")[1] != example.name.split("-")[1])
            if any(is_relevant := [labels[hit] == label for hit in others]):
                precisions.append(average_precision(is_relevant))
        yield f"among the clips of {title}", {"mean_average_precision": np.mean(precisions)}


def rates(model, options):
    clips = of_fold(options.esc10, options.fold)
    for rate in (44_100, 16_000, 8_000):
        results = model.describe([librosa.load(file, sr=rate) for _, file in clips])
        pairs = [(label, named(each)) for (label, _), each in zip(clips, results, strict=True)]
        shares = np.mean([(label in said, [label] == said) for label, said in pairs], axis=0)
        yield f"{rate} Hz", dict(zip(["named", "and_nothing_else"], shares, strict=True))


def main():
    parts = {part.__name__: part for part in (events, confidence, search, like, rates)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "esc10", "esc50", "speech"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--fold", choices="45", default="5")
    parser.add_argument("--run", default="compact")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    model = aacpipe.load(options.run, artifacts=options.folder / "artifacts")
    for part in options.only:
        for title, figures in parts[part](model, options):
            print(f"{part}, {title}:", ", ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
