"""What a few corrections teach a model, and what it forgets. Run esc.py on ESC-10 first, with the same folder.

The corrections are the 24 recordings of three sounds in one fold, in words that the model has never used. It is then
asked about the recordings of another fold: those of the three sounds, and those of the seven others.
"""

import argparse
from pathlib import Path

from esc import aacpipe, labels_by_phrase, labels_in, recordings

import aacpipe as api
from aacpipe.pipeline.corpora.labels import words_of
from aacpipe.pipeline.tables.formats import write_table

NEW_WORDS = {"dog bark": "a terrier yaps", "rooster": "a bantam greets the dawn", "chainsaw": "a logger fells timber"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="ESC-10")
    parser.add_argument("folder", type=Path, help="that of esc.py")
    parser.add_argument("--corrected-fold", default="4")
    parser.add_argument("--test-fold", default="5")
    options = parser.parse_args()

    folder, sounds = options.folder, recordings(options.dataset)
    labels = {label for _, label, _ in sounds}
    new = {label: NEW_WORDS[key] for label in labels if (key := words_of(label).lower()) in NEW_WORDS}
    old = labels_by_phrase(labels, Path(__file__).with_name("esc10_phrases.csv"))
    rows = [[file, new[label]] for fold, label, file in sounds if fold == options.corrected_fold and label in new]
    write_table(folder / "corrections.csv", ["file_name", "caption"], rows)

    artifacts = folder / "artifacts"
    aacpipe("export", "--run=compact", "-o", folder / "exported", f"--artifacts={artifacts}")
    ways = {
        "replay": ["--init=compact"],
        "no-replay": ["--init=compact", "--set=replay=0"],
        "export": [f"--init={folder / 'exported'}"],
    }
    for name, flags in ways.items():
        aacpipe("run", folder / "corrections.csv", f"--name={name}", *flags, f"--artifacts={artifacts}")

    tested = [(label, file) for fold, label, file in sounds if fold == options.test_fold]
    for run in ("compact", *ways):
        captions = api.load(run, artifacts=artifacts).caption([file for _, file in tested])
        pairs = [(label, caption) for (label, _), caption in zip(tested, captions, strict=True)]
        kept = [label in labels_in(caption, old) for label, caption in pairs if label not in new]
        learned = [new[label] in caption for label, caption in pairs if label in new]
        print(
            f"{run:10} other sounds named: {sum(kept)} of {len(kept)}; new words used: {sum(learned)} of {len(learned)}"
        )


if __name__ == "__main__":
    main()
