"""SPICE, which only its official Java program may compute."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ...pipeline.base.errors import AacpipeError
from ...pipeline.downloads.scorers import find_corenlp
from .java import has_javascript, major_version, official_folder, run_java
from .metric import Metric


def spice(predictions: Sequence[str], references: Sequence[Sequence[str]], java: str) -> Metric:
    """SPICE (Anderson et al. 2016) of tokenised captions."""
    jar = official_folder("spice") / "spice-1.0.jar"
    class_path = os.pathsep.join(map(str, [jar, *find_corenlp()]))  # -jar would seek CoreNLP in site-packages alone
    clips = [
        {"image_id": number, "test": prediction, "refs": list(group)}
        for number, (prediction, group) in enumerate(zip(predictions, references, strict=True))
    ]
    try:
        with TemporaryDirectory(prefix="aacpipe-spice-") as folder:
            request, answer = Path(folder, "captions.json"), Path(folder, "scores.json")
            request.write_text(json.dumps(clips), encoding="ascii")
            program = ["-Xmx8G", "-cp", class_path, "edu.anu.spice.SpiceScorer"]
            run_java(java, [*program, str(request), "-out", str(answer), "-silent"])
            scores = {clip["image_id"]: clip["scores"]["All"]["f"] for clip in json.loads(answer.read_bytes())}
        return Metric.mean_of([float(scores[number]) for number in range(len(clips))])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise AacpipeError(f"{jar} did not answer for every clip ({error!r}).") from error


def require_javascript(java: str) -> None:
    """The jar formats its answer in JavaScript, and so would fail only after all its work."""
    if not has_javascript(java):
        raise AacpipeError(
            f"{java} is Java {major_version(java)} without a JavaScript engine. Name a Java 8 or 11 with --java."
        )
