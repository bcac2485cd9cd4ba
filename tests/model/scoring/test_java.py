"""METEOR with the real jar, and all that surrounds SPICE with a stand-in for Java."""

import csv
import json
import os
import shutil
import sys

import pytest
from factories import compare_captions, score_captions

from aacpipe.model.scoring.official import OfficialOptions, OfficialScorer
from aacpipe.pipeline.corpora.captions import read_references
from aacpipe.pipeline.downloads import catalogue

pytestmark = pytest.mark.slow

REFERENCES = {"a": ["A dog barks.", "A dog growls."], "b": ["Rain falls."], "c": ["Wind blows."]}
PREDICTIONS = {"a": "A dog barks!", "b": "rain", "c": "a car"}
PLAIN = score_captions(PREDICTIONS, REFERENCES).corpus

# Answers as the SPICE jar does, in another order. A caption's "score" is a tenth of its number of words.
STAND_IN = """#!{python}
import json, pathlib, sys
arguments = sys.argv[1:]
if "-version" in arguments:
    print('openjdk version "{version}" 2024-01-16', file=sys.stderr)
elif "--list-modules" in arguments:
    print("java.base", "jdk.scripting.nashorn" * {nashorn})
elif {crash}:
    sys.exit('Exception in thread "main" java.lang.OutOfMemoryError: Java heap space\\n\\tat edu.Parser.parse()')
elif "-out" in arguments and {answer}:
    request, _, answer = arguments[arguments.index("-out") - 1 :][:3]
    clips = json.loads(pathlib.Path(request).read_text())
    pathlib.Path(__file__).with_name("call.json").write_text(json.dumps([arguments, clips]))
    scores = [dict(image_id=c["image_id"], scores=dict(All=dict(f=len(c["test"].split()) / 10))) for c in clips]
    pathlib.Path(answer).write_text(json.dumps(scores[::-1]))
"""


@pytest.fixture
def jars():
    pytest.importorskip("pycocoevalcap", reason="needs the extra java-metrics")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "user_cache_path", lambda name: tmp_path / "cache" / name)


@pytest.fixture
def corenlp_jars(cache, tmp_path):
    folder = tmp_path / "cache/aacpipe" / catalogue.CORENLP_FOLDER
    folder.mkdir(parents=True)
    for name in catalogue.CORENLP_JARS:
        (folder / name).touch()


@pytest.fixture
def stand_in(tmp_path):
    if os.name != "posix":
        pytest.skip("the stand-in for Java is a script")

    def install(version="11.0.22", *, nashorn=True, crash=False, answer=True):
        program = tmp_path / "jdk" / "bin" / "java"
        program.parent.mkdir(parents=True)
        settings = {"version": version, "nashorn": nashorn, "crash": crash, "answer": answer}
        program.write_text(STAND_IN.format(python=sys.executable, **settings))
        program.chmod(0o755)
        return str(program)

    return install


@pytest.fixture
def real_java_with_decimal_commas(jars, monkeypatch):
    if not shutil.which("java"):
        pytest.skip("needs Java")
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    for variable in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(variable, "-Duser.language=de -Duser.country=DE -Dfile.encoding=ISO-8859-1")


@pytest.mark.usefixtures("real_java_with_decimal_commas")
def test_meteor_of_a_real_system(shared_data):
    with (shared_data / "conette_clotho_evaluation.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["file_name"]: row for row in csv.DictReader(file)}
    references = read_references(shared_data / "clotho-v2.1/clotho_captions_evaluation.csv")
    predictions = {name: row["caption_predicted"].replace(" ", "\r\n", 1) for name, row in rows.items()}
    scores = score_captions(predictions, references, official=OfficialOptions(meteor=True))
    assert scores.corpus["meteor"] == pytest.approx(0.1919939, abs=1e-7)
    assert scores.per_clip["meteor"] == pytest.approx([float(rows[name]["meteor"]) for name in references], abs=1e-6)


@pytest.mark.usefixtures("real_java_with_decimal_commas")
def test_meteor_of_awkward_captions():
    cases = [  # prediction, references, and pycocoevalcap's score
        ("A dog barks.", ["A dog barks."], 1.0),
        ("", ["Rain falls."], 0.0),
        ("a dog ||| barks", ["a dog barks ||| loudly", "a cat"], 0.4120061775),
        ("an automobile\nis passing", ["A car passes\nby.", "Traffic"], 0.1170731707),
        ("a café hums", ["the café is humming", "a cafè hums"], 0.2285714286),
        ("wind", ["...", "water"], 0.0),
        ("<!a|||b> rain", ["rain falls"], 0.1632653061),
        ("1 1/2 turns", ["1 1/2 turns of a key"], 0.4403627546),
    ]
    predictions = {str(number): case[0] for number, case in enumerate(cases)}
    references = {str(number): case[1] for number, case in enumerate(cases)}
    scores = score_captions(predictions, references, official=OfficialOptions(meteor=True))
    assert scores.per_clip["meteor"] == pytest.approx([case[2] for case in cases], abs=1e-9)
    assert scores.corpus["meteor"] == pytest.approx(0.3335365281, abs=1e-9)


@pytest.mark.usefixtures("jars", "corenlp_jars")
def test_spice_and_spider(stand_in, tmp_path):
    stand_in()
    scores = score_captions(PREDICTIONS, REFERENCES, official=OfficialOptions(spice=True, java=str(tmp_path / "jdk")))
    assert scores.per_clip["spice"] == [0.3, 0.1, 0.2]
    assert scores.corpus["spider"] == pytest.approx((PLAIN["cider_d"] + 0.2) / 2)
    assert scores.intervals.keys() == scores.corpus.keys()
    arguments, clips = json.loads((tmp_path / "jdk/bin/call.json").read_text())
    assert clips[0] == {"image_id": 0, "test": "a dog barks", "refs": ["a dog barks", "a dog growls"]}
    class_path = arguments.pop(arguments.index("-cp") + 1).split(os.pathsep)
    assert class_path[1:] == [str(jar) for jar in catalogue.find_corenlp()]
    assert not any("pycocoevalcap" in argument for argument in arguments)  # nothing is written there


@pytest.mark.usefixtures("jars", "corenlp_jars")
@pytest.mark.parametrize(
    ("version", "nashorn", "usable"),
    [("1.8.0_402", False, True), ("11.0.22", True, True), ("11.0.22", False, False), ("17", False, False)],
)
def test_spice_needs_a_javascript_engine(stand_in, version, nashorn, usable):
    unavailable = OfficialScorer(OfficialOptions(spice=True, java=stand_in(version, nashorn=nashorn))).unavailable
    assert unavailable == {} if usable else "JavaScript" in unavailable["spice"]


@pytest.mark.usefixtures("cache")
def test_all_that_is_missing_is_named_at_once(monkeypatch, tmp_path, caplog):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    scores = score_captions(PREDICTIONS, REFERENCES, official=OfficialOptions(meteor=True, spice=True))
    assert scores.corpus == PLAIN
    assert list(scores.as_json()["unavailable"]) == ["meteor", "spice", "spider"]
    for way_out in ("java-metrics", "Install Java", "aacpipe download spice"):
        assert way_out in scores.unavailable["spice"]
        assert way_out in caplog.text
    assert scores.describe().endswith("Not computed: METEOR, SPICE, SPIDEr")


@pytest.mark.usefixtures("jars")
def test_a_wrong_java_is_named(tmp_path):
    unavailable = OfficialScorer(OfficialOptions(meteor=True, java=str(tmp_path / "nowhere"))).unavailable
    assert f"no Java at {tmp_path / 'nowhere'}" in unavailable["meteor"]


@pytest.mark.usefixtures("jars", "corenlp_jars")
@pytest.mark.parametrize(("fault", "reason"), [({"crash": True}, "heap space"), ({"answer": False}, "did not answer")])
def test_a_failing_jar_costs_no_other_score(stand_in, caplog, fault, reason):
    official = OfficialOptions(meteor=True, spice=True, java=stand_in(**fault))
    comparison = compare_captions(PREDICTIONS, PREDICTIONS, REFERENCES, official=official)
    assert comparison.a == comparison.b == PLAIN
    assert reason in comparison.unavailable["meteor"]
    assert reason in comparison.unavailable["spice"]
    assert caplog.text.count("SPICE failed") == 1
