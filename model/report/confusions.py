"""A run's confusion matrix, as the page's script takes it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..scoring.labels import NONE_OF_THESE, lacking_note

MOST_LABELS = 60  # a larger matrix can't be read, and would slow the page


def matrix_of(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Lay out a summary of labels, with a row for each true label and a column for each that may be given."""
    figures, confusions, mistakes = labels["per_label"], labels["confusions"], Counter[str]()
    for true, row in confusions.items():
        for said in row.keys() - {true}:
            mistakes.update(dict.fromkeys((true, said), row[said]))
    columns = [*sorted(sorted(figures, key=lambda label: -mistakes[label])[:MOST_LABELS]), NONE_OF_THESE]
    figures = figures | {NONE_OF_THESE: labels["none_of_these"]}
    rows = [
        {"label": true, **figures[true], "counts": [confusions[true].get(said, 0) for said in columns]}
        for true in columns
        if true in confusions
    ]
    notes = [lacking_note(labels["unknown"], "count as none of these")] if labels["unknown"] else []
    if len(columns) < len(figures):
        notes.append(f"Only the {MOST_LABELS} labels with the most mistakes are shown. `evaluate --json` has all.")
    return {"columns": columns, "rows": rows, "notes": notes}
