"""False sounds: events over real ambiences among strangers, and whole recordings of sounds that were never taught.

It composes and trains on ESC's recordings outside the test fold, and then tests on that fold and on Clotho's clips.
Methods and thresholds were chosen with --fold 1, 3 and 4. Options that it doesn't know go to `aacpipe run`.
"""

import argparse
import json
import re
import time
from collections import defaultdict
from pathlib import Path

import librosa
import numpy as np
import soundfile
from esc import aacpipe, labels_in, recordings
from listening import KNOWN, LABELS, PHRASES
from tapes import AMBIENCES, RATE

import aacpipe as api
from aacpipe.model.scoring.events import Event, Tape, summarise_events
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables.formats import write_table

# Classes of ESC-50 that no model hears, not even as other audio.
STRANGERS = ("car_horn", "cat", "church_bells", "door_wood_knock", "glass_breaking", "laughing", "sheep", "siren")
# Clips of Clotho 2.1: a crowd, a yard, birds, an engine, insects, a street in the rain, a market and wind.
PLACES = (
    "20160820_saluzzo.arcade.04",
    "back yard ambience loop 11-06-14",
    "Bush bird noises",
    "Diesel Truck Idling Front",
    "Nature sounds close to garden",
    "SuburbRain_Indoor",
    "20110212_mercado.02",
    "Wind Tunnel",
)
NAMES_A_KNOWN_SOUND = re.compile(r"\b(dog|bab(y|ies)|clock|sneez|helicopter|chainsaw|rooster|rain|wave|fire)", re.I)
SECONDS, SLOT_SECONDS, EVENTS, LEVELS_DB = 300, 15, 14, (0, 6, 12)  # of a tape. The other slots get strangers


def train(options, flags):
    """Compose and train. Some recordings of two folds are the scenes' validation and test, as a tenth would be."""
    folder, rows, spared = options.folder, [], defaultdict(set)
    splits = dict(zip("314".replace(options.fold, ""), ("validation", "test"), strict=False))
    for fold, label, file in sorted(recordings(options.esc50 if options.all_classes else options.esc10)):
        split, source = splits.get(fold), file.name.rpartition("-")[0]
        if split and sum(row[1:] == [label, split] for row in rows) < 3:
            spared[split].add(source)
        if fold != options.fold:
            rows.append([file, label, split if source in spared[split] else "train"])
    write_table(folder / "labels.csv", ["file_name", "label", "split"], rows)
    words = [] if options.all_classes else [f"--phrases={Path(__file__).with_name('esc10_phrases.csv')}"]
    if options.other:
        (other := folder / "other").mkdir(exist_ok=True)
        for fold, label, file in recordings(options.esc50):
            if fold not in (options.fold, "2") and label not in (*STRANGERS, *LABELS):
                (other / file.name).write_bytes(file.read_bytes())
        words.append(f"--other={other}")
    common = f"--artifacts={folder / 'artifacts'}", "-j1"
    aacpipe("compose", folder / "labels.csv", folder / "scenes", *words, *common)
    aacpipe("run", folder / "scenes", f"--preset={options.preset}", *flags, *common)


def heard_part(file):
    """A recording from its first to its last 20 ms within 30 dB of the loudest, with a power of 1 in those."""
    samples, size = librosa.load(file, sr=RATE)[0], RATE // 50
    powers = librosa.feature.rms(y=samples, frame_length=size, hop_length=size, center=False)[0] ** 2
    loud = np.flatnonzero(powers >= powers.max() / 1000)
    return samples[loud[0] * size : (loud[-1] + 1) * size] / powers[loud].mean() ** 0.5


def prolonged(file, random):
    """Five minutes of a place, with a power of 1, from overlapping random pieces of its clip."""
    clip, piece = librosa.load(file, sr=RATE)[0][RATE:-RATE], 8 * RATE
    pieces = [clip[at : at + piece] * np.hanning(piece) ** 0.5 for at in random.integers(len(clip) - piece, size=80)]
    samples = (np.concatenate(pieces[::2])[piece // 2 :] + np.concatenate(pieces[1::2])[: -piece // 2])[
        : SECONDS * RATE
    ]
    return samples / samples.std()


def write_tapes(options, clotho):
    """Write a tape of each place, and return their files with their events."""
    random, tapes, files = np.random.default_rng(0), {}, defaultdict(list)
    for fold, label, file in recordings(options.esc10) + recordings(options.esc50):
        if fold == options.fold and (label in STRANGERS or options.esc10 in file.parents):
            files["" if label in STRANGERS else label].append(file)
    labels = sorted(set(KNOWN) - set(AMBIENCES))
    for place in PLACES:
        samples, events = prolonged(next(item.source for item in clotho if item.source.stem == place), random), []
        cast = labels * (EVENTS // len(labels)) + [""] * (SECONDS // SLOT_SECONDS - EVENTS)
        for slot, label in enumerate(random.permutation(cast).tolist()):
            sound = heard_part(random.choice(files[label])) * 10 ** (random.choice(LEVELS_DB) / 20)
            first = round((slot * SLOT_SECONDS + random.uniform(1, 8)) * RATE)
            samples[first : first + len(sound)] += sound
            events += [Event(first / RATE, (first + len(sound)) / RATE, label)] if label else []
        (path := options.folder / "tapes" / f"{place}.flac").parent.mkdir(exist_ok=True)
        soundfile.write(path, samples * 0.5 / np.abs(samples).max(), RATE)
        path.with_suffix(".txt").write_text("".join(f"{start}\t{end}\t{label}\n" for start, end, label in events))
        tapes[path] = events
    return tapes


def events(model, tapes):
    """Score the sentences. A false rain, fire or sea is counted apart, since one of the places has real rain."""
    began, found = time.process_time(), {path: model.events(path) for path in tapes}
    speed = len(tapes) * SECONDS / (time.process_time() - began)
    said = {
        path: [Event(one.start, one.end, label) for one in found[path] for label in labels_in(one.caption, PHRASES)]
        for path in tapes
    }
    scored = [Tape(SECONDS, tapes[path], [one for one in said[path] if one.label not in AMBIENCES]) for path in tapes]
    scores, hours = summarise_events(scored, sorted(set(KNOWN) - set(AMBIENCES))), len(tapes) * SECONDS / 3600
    return {key: scores[key] for key in ("found", "false_an_hour", "segment_f1")} | {
        "backgrounds_an_hour": sum(one.label in AMBIENCES for path in tapes for one in said[path]) / hours,
        "unsure_an_hour": sum(one.caption == "[unsure]" for path in tapes for one in found[path]) / hours,
        "times_real_time": speed,
    }


def named(model, recordings):
    return [labels_in(caption, PHRASES) for caption in model.caption(recordings)]


def slots(model, tapes):
    """Caption each slot of the tapes as a clip by itself: one sound over an ambience."""
    truths, said = [], []
    for path, marked in tapes.items():
        parts = soundfile.read(path)[0].reshape(-1, SLOT_SECONDS * RATE)
        truths += [[one.label for one in marked if one.start // SLOT_SECONDS == slot] for slot in range(len(parts))]
        said += named(model, [(part, RATE) for part in parts])
    pairs = list(zip(truths, said, strict=True))
    return {
        "slots_right": np.mean([labels == truth for truth, labels in pairs if truth]),
        "slots_false": np.mean([bool(set(labels) - set(truth)) for truth, labels in pairs]),
    }


def clips(model, options, clotho):
    known = [(label, file) for fold, label, file in recordings(options.esc10) if fold == options.fold]
    field = [item.source for item in clotho if not NAMES_A_KNOWN_SOUND.search(" ".join(item.texts))]
    classes = [file for fold, label, file in recordings(options.esc50) if fold == options.fold and label in STRANGERS]
    said, in_field = named(model, [file for _, file in known]), named(model, field)
    beginnings = [librosa.load(file, sr=None, duration=5) for file in field]
    print("Fooled by:", {file.stem: labels for file, labels in zip(field, in_field, strict=True) if labels})
    return {
        "known_right": np.mean([labels == [label] for labels, (label, _) in zip(said, known, strict=True)]),
        "known_unsure": np.mean([not labels for labels in said]),
        "field_recordings": len(field),
        "field_false": np.mean(list(map(bool, in_field))),
        "field_false_in_5_s": np.mean(list(map(bool, named(model, beginnings)))),
        "field_false_in_events": np.mean([bool(model.labelled_events(file)) for file in field]),
        "other_classes_false": np.mean(list(map(bool, named(model, classes)))),
    }


def all_classes(model, options):
    known = [(label, file) for fold, label, file in recordings(options.esc50) if fold == options.fold]
    figures = {}
    for name, least in (("default", None), ("guess", 0)):
        results = model.describe([file for _, file in known], min_confidence=least)
        given = [[label for label, score in result.labels.items() if score >= 0.5] for result in results]
        figures[f"{name}_right"] = np.mean([said == [label] for said, (label, _) in zip(given, known, strict=True)])
        figures[f"{name}_no_label"] = np.mean([not said for said in given])
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "esc10", "esc50", "clotho"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--fold", choices="1345", default="5")
    parser.add_argument("--preset", default="compact")
    parser.add_argument("--other", action="store_true", help="give compose 32 further classes of ESC-50")
    parser.add_argument("--all-classes", action="store_true", help="learn all of ESC-50, and score only its clips")
    parser.add_argument("--trained", action="store_true", help="only score the model that is in the folder")
    options, flags = parser.parse_known_args()
    if not options.trained:
        train(options, flags)
    model = api.load(options.preset, artifacts=options.folder / "artifacts")
    if options.all_classes:
        figures = all_classes(model, options)
    else:
        clotho = [item for item in read_corpus(options.clotho).items if item.source]
        tapes = write_tapes(options, clotho)
        figures = events(model, tapes) | slots(model, tapes) | clips(model, options, clotho)
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
