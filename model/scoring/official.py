"""METEOR, SPICE and SPIDEr, which only the official Java programs may compute. Their absence is never an error."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ...pipeline.base.errors import AacpipeError
from ...pipeline.downloads.corenlp import find_corenlp
from .java import find_java, has_javascript, major_version, official_folder, run_java
from .meteor import meteor
from .metric import Metric, title

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OfficialOptions:
    """Which Java metrics to add, and the Java to run them with: a program, a Java home, or None for the default."""

    meteor: bool = False
    spice: bool = False  # brings SPIDEr with it
    java: str | None = None


def check_official(options: OfficialOptions | None) -> dict[str, str]:
    """Warn of each wanted metric that cannot be computed, naming all that it lacks. Return those reasons by metric."""
    if options is None:
        return {}
    java = partial(find_java, options.java)
    needs: dict[str, list[Callable[[], object]]] = {}
    if options.meteor:
        needs["meteor"] = [lambda: official_folder("meteor"), lambda: major_version(java())]
    if options.spice:
        needs["spice"] = [lambda: official_folder("spice"), lambda: require_javascript(java()), find_corenlp]
    unavailable = {name: reason for name, checks in needs.items() if (reason := _complaints(checks))}
    for name, reason in unavailable.items():
        log.warning("%s will be left out. %s", title(name), reason)
    return unavailable


class OfficialScorer:
    """Runs the wanted jars on one system after another, and gives up on a jar once it has failed."""

    def __init__(self, options: OfficialOptions | None) -> None:
        self._options = options or OfficialOptions()
        self._failures = check_official(options)

    @classmethod
    def of(cls, official: "Official") -> "OfficialScorer":
        return official if isinstance(official, OfficialScorer) else cls(official)

    @property
    def unavailable(self) -> dict[str, str]:
        return {**self._failures, **({"spider": "It needs SPICE."} if "spice" in self._failures else {})}

    def measure(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> Mapping[str, Metric]:
        """Score tokenised captions."""
        metrics = {}
        for name, wanted, measure in (("meteor", self._options.meteor, meteor), ("spice", self._options.spice, spice)):
            if wanted and name not in self._failures:
                log.info("Computing %s in Java", title(name))
                try:
                    metrics[name] = measure(predictions, references, find_java(self._options.java))
                except AacpipeError as error:
                    self._failures[name] = str(error)
                    log.warning("%s failed and is left out. %s", title(name), error)
        return metrics


Official = OfficialOptions | OfficialScorer | None  # a scorer that was made early has already said what it lacks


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


def _complaints(checks: Sequence[Callable[[], object]]) -> str:
    complaints = []
    for check in checks:
        try:
            check()
        except AacpipeError as error:
            complaints.append(str(error))
    return " ".join(complaints)
