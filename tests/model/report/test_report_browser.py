"""The report as a reader meets it. The runs' captions are scripted, so that the scores and their order are known."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from browser import Tab, chromium
from factories import cli, cli_json, report_of, saying, write_rows, write_sound
from listener import sound as made_up_sound
from listener import write

from aacpipe.model.commands.evaluate import evaluate
from aacpipe.model.commands.evaluating import EvaluateRequest
from aacpipe.model.inference.captioner import Attention, Captioner
from aacpipe.model.report import content, sound
from aacpipe.model.runs.evaluations import saved_evaluations
from aacpipe.model.runs.run import Run
from aacpipe.model.scoring.metric import Metric
from aacpipe.pipeline.workspace.workspace import Workspace

pytestmark = pytest.mark.slow

AWKWARD = [
    "</script><script>window.ran = 1</script>",
    "<img src=x onerror=window.ran=1>",
    "<!--<script>",
    "\"double\" 'single' `back` &amp;",
    "#1 at 100% %20?x=1",
    "line\u2028separator",
    "$content ${script} $media {{ x }} $&",
    "\u202eשלום مرحبا",
]
PLAIN = [f"clip{number}.wav" for number in range(43)]
NAMES = ".clip h3 bdi"


def reference(number):
    return f"Café word{number} makes sound{number} near place{number}"


def decode_as(artifacts, run, split, captions):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Captioner, "describe_features", saying(captions))
        evaluate(artifacts, [run], artifacts.dataset(), EvaluateRequest(split, device="cpu"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def shared_tab(browser):
    """A new tab takes longer to start than most tests to run."""
    return Tab(browser)


@pytest.fixture
def tab(shared_tab):
    size = shared_tab.page.viewport_size
    shared_tab.errors.clear()
    shared_tab.requests.clear()
    yield shared_tab
    shared_tab.page.set_viewport_size(size)
    assert shared_tab.errors == []
    assert [url for url in shared_tab.requests if not url.startswith("file:")] == []


@pytest.fixture(scope="module")
def artifacts(browser, trained_once, tmp_path_factory):
    """Two runs, and splits with plain names, with awkward ones, and without captions."""
    folder = tmp_path_factory.mktemp("report")
    shutil.copytree(trained_once / "artifacts", folder / "artifacts")
    rows = [[name, "plain", reference(number)] for number, name in enumerate(PLAIN)]
    rows += [[f"{text}.wav", "awkward", f"a {text} b"] for text in AWKWARD]
    rows += [["taught.wav", "train", reference(7)]]
    rows += [["burst.wav", "bare", ""], ["odd.aiff", "bare", ""]]
    for seed, (name, _, _) in enumerate(rows):
        write_sound(folder / "data" / name, seed, seconds=0.5)
    time = np.arange(8 * 22_050) / 22_050
    soundfile.write(folder / "data/burst.wav", 0.5 * np.sin(2 * np.pi * 200 * time) * (time > 4), 22_050)
    write_rows(folder / "data/captions.csv", [["file_name", "split", "caption"], *rows])
    with contextlib.chdir(folder):
        cli("extract", "data", "--jobs=1")

    made = Workspace(folder / "artifacts")
    shutil.copytree(made.runs / "tiny", made.runs / "other")
    first = {7: reference(7), 9: "word9 makes"}
    second = {7: "word7", 30: reference(30)}
    for run, right in (("tiny", first), ("other", second)):
        decode_as(made, run, "plain", [right.get(number, f"{run} is lost") for number in range(len(PLAIN))])
    decode_as(made, "tiny", "awkward", AWKWARD)
    return made


@pytest.fixture
def page_of(artifacts, tmp_path):
    def write(split, *runs, audio="link"):
        output = tmp_path / "report.html"
        report_of(*runs or ["tiny"], root=artifacts.root, output=output, split=split, audio=audio)
        return output

    return write


def test_searching_sorting_and_paging(tab, page_of):
    page = tab.open(page_of("plain", "tiny", "other"))
    assert tab.texts(NAMES) == PLAIN[:20]
    assert page.locator("audio").count() == 20
    page.click("#more")
    page.keyboard.press("Enter")
    assert tab.texts(NAMES) == PLAIN[40:]
    assert tab.texts("#count") == ["41–43 of 43 clips"]

    orders = [title.replace("\u2068", "").replace("\u2069", "") for title in tab.texts("#sort option")]
    page.select_option("#sort", index=orders.index("other − tiny"))
    assert tab.texts(NAMES)[:2] == ["clip7.wav", "clip9.wav"]
    page.click("#direction")
    assert tab.texts(NAMES)[0] == "clip30.wav"
    assert tab.texts(".clip:first-child .score") == ["0.00", "10.00"]
    assert tab.texts(".clip:first-child .gain") == ["", "+10.00"]
    page.select_option("#sort", index=orders.index("score of tiny"))
    assert tab.texts(NAMES)[:2] == ["clip7.wav", "clip9.wav"]

    page.keyboard.press("/")
    page.keyboard.type("CAFE sound4")
    assert tab.texts(NAMES) == ["clip4.wav", *PLAIN[40:]]
    page.fill("#search", '"sound4 near"')
    assert tab.texts(NAMES) == ["clip4.wav"]
    page.select_option("#scope", "captions")
    assert (tab.texts(NAMES), tab.texts("#count")) == ([], ["No clip matches"])


def test_scores_and_curves_of_many_runs(tab, page_of, artifacts, tmp_path):
    copies = [str(shutil.copytree(artifacts.runs / "other", tmp_path / f"copy{n}")) for n in range(7)]
    page = tab.open(page_of("plain", "tiny", *copies))
    summary = next(each.summary for _, each in saved_evaluations(Run(Path(copies[0]))) if each.split == "plain")
    low, high = summary["intervals"]["cider_d"]
    cell = tab.texts("#scores tbody tr:nth-child(2) td:first-of-type :is(strong, small)")
    assert cell == [f"{summary['cider_d']:.3f}", f"{low:.3f} to {high:.3f}"]
    assert tab.texts("#scores tbody th bdi")[:8] == ["tiny", *(Path(copy).name for copy in copies)]
    chart = page.locator("figure", has_text="Validation CIDEr-D")
    colours = chart.locator("polyline").evaluate_all("lines => lines.map(line => getComputedStyle(line).stroke)")
    assert len(set(colours)) == 8
    chart.locator("svg").focus()
    page.keyboard.press("ArrowLeft")
    assert chart.locator("figcaption span").text_content() == "step 8"
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def with_validations(run, folder, steps):
    """A copy of a run, whose CIDEr-D at each step is a thousandth of it."""
    copy = shutil.copytree(run, folder)
    lines = (json.dumps({"step": step, "validation_cider_d": step / 1000}) for step in steps)
    (copy / "metrics.jsonl").write_text("".join(f"{line}\n" for line in lines))
    return str(copy)


def test_a_curve_shows_each_value_under_its_own_step(tab, page_of, artifacts, tmp_path):
    steps = {"stopped": [20, 40], "late": [90, 180], "dense": [20, 40, 90, 100, 180]}
    runs = [with_validations(artifacts.runs / "tiny", tmp_path / name, own) for name, own in steps.items()]
    page = tab.open(page_of("plain", *runs))
    page.focus("figure svg")
    read = []
    for key in ["ArrowLeft"] * 5 + ["ArrowRight"]:
        page.keyboard.press(key)
        read.append(tab.texts("figcaption span, .legend :is(b, .muted)"))
    assert read == [
        ["step 100", "–", "0.09", "step 90", "0.1"],
        ["step 90", "–", "0.09", "0.09"],
        ["step 40", "0.04", "–", "0.04"],
        ["step 20", "0.02", "–", "0.02"],
        ["step 20", "0.02", "–", "0.02"],
        ["step 40", "0.04", "–", "0.04"],
    ]


def test_a_mean_names_its_steps_and_home_and_end_reach_the_ends(tab, page_of, artifacts, tmp_path):
    steps = {"long": range(1, 2001), "short": range(1, 6)}
    runs = [with_validations(artifacts.runs / "tiny", tmp_path / name, own) for name, own in steps.items()]
    page = tab.open(page_of("plain", *runs))
    readings = "figcaption span, .legend .muted"
    assert tab.texts(readings) == ["last", "mean of steps 1,991–2,000"]
    page.focus("figure svg")
    page.keyboard.press("Home")
    assert tab.texts(readings) == ["step 1", "mean of steps 1–10"]
    assert tab.texts(".legend b") == ["0.0055", "0.001"]
    page.keyboard.press("End")
    assert tab.texts(readings) == ["mean of steps 1,991–2,000"]


def test_values_are_rounded_once(tab, page_of, artifacts, tmp_path, monkeypatch):
    run = shutil.copytree(artifacts.runs / "tiny", tmp_path / "run")
    (run / "metrics.jsonl").write_text('{"step": 1, "loss": 2.51246}')
    scores = {"cider_d": Metric.mean_of([0.12496] * len(PLAIN))}
    monkeypatch.setattr(content, "main_metrics", lambda *_: scores)
    tab.open(page_of("plain", str(run)))
    assert (tab.texts(".legend b"), tab.texts(".score")[0]) == (["2.512"], "0.12")


def test_on_a_phone(browser, page_of, artifacts, tmp_path):
    copies = [str(shutil.copytree(artifacts.runs / "other", tmp_path / f"copy{n}")) for n in range(3)]
    tab = Tab(browser, width=390, has_touch=True)
    page = tab.open(page_of("plain", "tiny", *copies))
    chart = page.locator("figure", has_text="Validation CIDEr-D")
    chart.locator("svg").tap(position={"x": 60, "y": 60})
    assert chart.locator("figcaption span").text_content() == "step 4"

    page.click("#settings summary")
    assert (
        page.locator("#settings td bdi").evaluate_all("all => Math.max(...all.map(x => x.getClientRects().length))")
        <= 2
    )
    page.locator("#scores thead th").last.scroll_into_view_if_needed()
    assert page.evaluate("document.querySelector('#scores .scrolls').scrollLeft") > 100
    for cell in ("#scores tbody th", "#scores tbody td:last-child strong"):
        box = page.locator(cell).first.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    assert (page.evaluate("document.documentElement.scrollWidth"), tab.errors) == (390, [])
    page.close()


def test_two_runs_fit_a_phone(tab, page_of):
    page = tab.open(page_of("plain", "tiny", "other"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.click("#settings summary")
    page.locator("#settings td bdi").first.evaluate("value => value.append('_a_long_value'.repeat(4))")
    assert page.locator("#settings .scrolls").evaluate("box => box.scrollWidth - box.clientWidth") == 0
    main = page.locator("#scores thead th", has_text="CIDEr-D").bounding_box()
    assert main["x"] + main["width"] < 390
    for width in (390, 820):  # the second is just wide enough for two columns
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".caption").first.bounding_box()["width"] > 300


def check_searches(tab, queries):
    found = {}
    for query in queries:
        tab.page.fill("#search", query)
        found[query] = " ".join(Path(name).stem for name in tab.texts(NAMES))
    assert found == queries


def test_queries_as_people_type_them(tab, trained):
    references = {
        "both": "A dog barks, then a rooster crows in the rain.",
        "bowl": "The dog’s bowl rattles as he eats.",
        "sits": "Two dogs sit; a high pitched wave.",
        "digits": "ONE FIVE",
        "letters": "E F",
        "a": "狗在叫",
        "take_2-b (1)": "A hum",
    }
    for seed, name in enumerate(references):
        write_sound(trained / f"new/{name}.wav", seed, seconds=0.2)
    rows = [[f"{name}.wav", text, "alphabet" if name == "letters" else ""] for name, text in references.items()]
    write_rows(trained / "new/rows.csv", [["file_name", "caption", "labels"], *rows])
    cli("extract", "new", "-j1")
    decode_as(Workspace(), "tiny", None, ["unsaid"] * len(rows))
    tab.open(Path(report_of("tiny", audio="none")["path"]))
    queries = {
        "both": [
            *("dog rooster", "dog, rooster", "dog,rooster", "dog & rooster", "(roost) dog?", '"dog barks", rain'),
            *("'dog barks'", "“dog barks”", "‘dog barks’", "„dog barks“", '"barks then"', '"dog bar', "'dog bar"),
        ],
        "bowl": ['"he"', "dog's", "dog’s", "'dog's bowl'", '"the dog\'s"'],
        "sits": ["high-pitched", "dogs!"],
        "letters": ['"E F"', "alphabet"],
        "a": ["a.wav", '"在叫"', "狗、叫"],
        "take_2-b (1)": ["take_2-b (1).wav", '"take_2-b (1).wav"', "_2-", "_"],
        "": ['"dog bar"', "'barks dog'", '"wav unsaid"'],
    }
    check_searches(tab, {query: name for name, own in queries.items() for query in own})


def test_formulas_are_searched_by_their_tokens(tab, learned, monkeypatch):
    learned("latex")
    formulas = [r"x ^ { 1 0 } \in A", r"x _ { 1 0 } \int", r"\Delta ( f ' , g ' )", r"\delta f g", "p"]
    gather = content.page_content

    def with_formulas(*arguments):
        gathered = gather(*arguments)
        for clip, formula in zip(gathered["clips"], formulas, strict=True):
            clip.update(captions=[formula], references=[])
        return gathered

    monkeypatch.setattr("aacpipe.model.report.page.page_content", with_formulas)
    tab.open(Path(report_of("tiny")["path"]))
    queries = {
        "test0": ['"x ^ { 1 0 }"', "x^{10}", "^", r'"\in"', "test0.png"],
        "test0 test1": [r"\in"],
        "test2": [r"\Delta", "f'", "' ,", '"( f"'],
        "test3": [r"\delta", '"f g"'],
        "test4": ['"p"'],
    }
    check_searches(tab, {query: names for names, own in queries.items() for query in own})


def test_the_slash_selects_the_old_query(tab, page_of):
    page = tab.open(page_of("plain"))
    page.fill("#search", "word7")
    page.click("h1")
    page.keyboard.type("/word9")
    assert page.input_value("#search") == "word9"


def test_a_reload_keeps_the_search_the_order_and_the_page(tab, page_of):
    path = page_of("plain", "tiny", "other")
    page = tab.open(path)
    page.click("nav [href='#scores']")
    page.fill("#search", '"café" & near #')
    page.select_option("#scope", "references")
    page.select_option("#sort", label="score of \u2068other\u2069")
    page.click("#direction")
    page.click("#next")

    def view():
        controls = [page.input_value(f"#{name}") for name in ("search", "scope", "sort", "page")]
        return controls, tab.texts("#direction, #count"), tab.texts(NAMES)

    before = view()
    assert before[1] == ["↓ descending", "21–40 of 43 clips"]
    page.reload()
    assert view() == before
    for move in (lambda: page.click("nav [href='#curves']"), lambda: page.evaluate("history.go(-2)")):
        with page.expect_navigation():
            move()
        page.reload()
        assert view() == before
    page.goto(f"{path.as_uri()}?scope=gone&sort=gone&page=99")
    assert tab.texts(NAMES) == PLAIN[:20]


def test_a_phrase_is_found_across_punctuation(tab, page_of):
    tab.open(page_of("awkward")).fill("#search", '"double single back"')
    assert tab.texts(NAMES) == [f"{AWKWARD[3]}.wav"]


def test_two_runs_are_held_against_each_other(tab, page_of, artifacts):
    tab.open(page_of("plain", "tiny", "other"))
    assert tab.texts("#settings summary") == ["Settings, which are the same"]
    assert tab.texts(".baseline th bdi")[1:] == ["tiny", "other"]
    told = cli_json(
        "compare", "tiny", "other", artifacts.root.with_name("data"), "--split=plain", "--artifacts", artifacts.root
    )["cider_d"]
    gap = f"{told['difference']:+.3f}, p = {told['p_value']:.2f}".replace("-", "−")
    assert tab.texts("#scores td:first-of-type .gap") == [gap]


def test_confidence_is_shown_and_sorts(tab, page_of):
    page = tab.open(page_of("plain"))
    page.select_option("#sort", label="confidence of \u2068tiny\u2069")
    assert (tab.texts(NAMES)[0], tab.texts(".confidence")[:2]) == (PLAIN[-1], ["58% sure", "59% sure"])
    assert "not calibrated" in page.text_content("#sound-notes")


def test_the_keyboard_among_the_players(tab, page_of):
    page = tab.open(page_of("plain", audio="embed"))
    players = page.locator("audio")
    tab.duration(players.nth(8))
    players.nth(8).focus()
    page.keyboard.press("Tab")
    for _ in range(8):
        page.keyboard.press("Shift+Tab")
        page.wait_for_function(
            "() => document.activeElement.getBoundingClientRect().top >= controls.getBoundingClientRect().bottom",
            timeout=5000,
        )
    assert players.nth(1).evaluate("audio => audio === document.activeElement")

    def click_play():
        players.first.click(position={"x": 26, "y": 16})
        page.wait_for_function("() => document.querySelector('audio').currentTime > 0")

    for reach in (lambda: None, players.first.focus, click_play):
        reach()
        assert page.evaluate("document.activeElement.tagName") == "AUDIO"
        page.keyboard.press("/")
        assert page.evaluate("[document.activeElement.id, document.activeElement.value]") == ["search", ""]


def test_awkward_names_and_captions_stay_text(tab, page_of, artifacts, tmp_path):
    labels = [text for text in AWKWARD if "/" not in text]
    runs = [str(shutil.copytree(artifacts.runs / "tiny", tmp_path / label)) for label in labels]
    page = tab.open(page_of("awkward", *runs))
    assert tab.texts("#run-list bdi") == labels
    assert page.locator("img:not(.spectrograms img), main script").count() == 0
    assert page.evaluate("window.ran") is None
    for text in AWKWARD:
        page.fill("#search", text)
        assert tab.texts(NAMES) == [f"{text}.wav"]
        assert tab.texts(".caption") == [text] * len(labels)
        assert tab.texts(".references li") == [f"a {text} b"]
        assert tab.duration(page.locator("audio")) == pytest.approx(0.5)


def test_a_mailed_page_shows_and_plays_and_seeks(tab, page_of, tmp_path):
    path = page_of("bare", audio="auto")
    (tmp_path / "far/away").mkdir(parents=True)
    page = tab.open(mailed := path.rename(tmp_path / "far/away/mailed.html"))
    assert not page.locator("#scores").is_visible()
    assert "no captions to score" in page.text_content("#caveats")
    burst, odd = page.locator("audio").all()
    assert (tab.duration(burst), tab.duration(odd)) == (pytest.approx(8, abs=0.1), pytest.approx(0.5, abs=0.1))

    picture = page.locator(".spectrograms").first
    brightness = picture.locator("img").evaluate(
        """async image => {
            await image.decode();
            const context = new OffscreenCanvas(4, 192).getContext("2d");
            context.drawImage(image, 0, 0, 4, 192);
            return [...context.getImageData(0, 0, 4, 192).data].filter((_, index) => index % 4 === 0);
        }"""
    )
    mixture, harmonic, percussive = np.reshape(brightness, (3, 64, 4))
    assert mixture[:, 0].max() < 20  # silence, and then a low, steady tone
    assert mixture[:, 3].argmax() > 55
    assert harmonic[:, 3].sum() > percussive[:, 3].sum()

    burst.evaluate("audio => { audio.playbackRate = 0; }")
    picture.click(position={"x": picture.bounding_box()["width"] * 0.75, "y": 20})
    assert burst.evaluate("audio => [audio.currentTime, audio.paused]") == [pytest.approx(6, abs=0.15), False]
    assert tab.requests == [mailed.as_uri()]


@pytest.mark.parametrize("audio", ["embed", "link"])
def test_space_pauses_after_a_click_on_a_spectrogram(tab, page_of, audio):
    page = tab.open(page_of("bare", audio=audio))
    player = page.locator("audio").first
    tab.duration(player)
    player.evaluate("audio => { audio.playbackRate = 0; }")
    page.locator(".spectrograms").first.click()
    top = page.evaluate("scrollY")
    for is_paused in (True, False):
        page.keyboard.press("Space")
        assert (player.evaluate("audio => audio.paused"), page.evaluate("scrollY")) == (is_paused, top)


def test_linked_audio_plays_while_the_page_keeps_its_place(tab, trained):
    write_sound(trained / "old/new sounds/a #1 é.wav", seconds=2)
    write_rows(trained / "old/new sounds/rows.csv", [["file_name", "caption"], ["a #1 é.wav", "A dog barks"]])
    cli("extract", "old/new sounds", "-j1")
    cli("report", "old/new sounds", "--audio=link", "-o", "old/pages/report.html", "-j1")
    moved = (trained / "old").rename(trained / "moved")
    page = tab.open(moved / "pages/report.html")
    assert tab.duration(page.locator("audio")) == pytest.approx(2)
    page.locator(".spectrograms").click()
    page.wait_for_function("() => document.querySelector('audio').ended")
    assert set(tab.requests[1:]) == {(moved / "new sounds/a #1 é.wav").as_uri()}

    tab.open((moved / "pages/report.html").rename(trained / "alone.html"))
    page.locator(".clip").scroll_into_view_if_needed()
    assert "has moved" in page.text_content(".clip .caveat")


def test_an_excerpt_says_so_and_keeps_the_clip_s_time_axis(tab, page_of, monkeypatch):
    monkeypatch.setattr(sound, "LONGEST_SECONDS", 4)
    page = tab.open(page_of("bare", audio="embed"))
    audio, picture = page.locator("audio").first, page.locator(".spectrograms").first
    assert tab.duration(audio) == pytest.approx(4, abs=0.1)
    assert tab.texts(".media small") == ["Only the first 0:04 can be played."]
    audio.evaluate("audio => { audio.playbackRate = 0; }")
    for share in (0.25, 0.9):
        picture.click(position={"x": picture.bounding_box()["width"] * share, "y": 20})
        assert audio.evaluate("audio => audio.currentTime") == pytest.approx(2, abs=0.15)


def test_a_link_that_cannot_play_says_so(tab, page_of):
    page = tab.open(page_of("bare"))
    odd = page.locator(".clip", has_text="odd.aiff")
    odd.scroll_into_view_if_needed()
    assert "can't be played" in odd.locator(".caveat").text_content()
    assert page.locator("audio").count() == 1


@pytest.mark.parametrize(
    ("task", "shown", "metric"),
    [("speech", ".spectrograms img", "WER %"), ("translation", ".sentence", "BLEU"), ("latex", ".formula", "BLEU")],
)
def test_the_other_tasks_show_their_inputs_and_attention(tab, learned, task, shown, metric):
    here = learned(task)
    cli("report", "-j1")
    page = tab.open(here / "artifacts" / "report.html")
    assert tab.texts("#scores thead th")[0] == metric
    card = page.locator(".clip").first
    assert card.locator(shown).is_visible()
    card.locator("summary").click()
    size = card.locator(".weights").evaluate(
        "async (img) => (await img.decode(), [img.naturalWidth, img.naturalHeight])"
    )
    rows = card.locator(".rows li").all_text_contents()
    assert (len(rows), rows[-1]) == (size[1], "<eos>")
    if task == "translation":
        first = (here / "data" / "test_2016.en").read_text().splitlines()[0]
        columns = card.locator(".columns li").all_text_contents()
        assert (card.locator(shown).text_content(), len(columns)) == (first, size[0])
        assert "".join(columns[:-1]).replace("·", " ").strip() == first


def test_attention_is_scaled_to_its_peak_and_has_a_key(tab, learned, monkeypatch):
    learned("speech")
    weights = np.array([[[0, 0.01, 0.04]]])
    monkeypatch.setattr(Captioner, "attention", lambda *_: Attention(["<eos>"], [], weights))
    card = tab.open(Path(report_of("tiny")["path"])).locator(".clip").first
    card.locator("summary").click()
    colours = """async image => {
        await image.decode();
        const context = new OffscreenCanvas(image.naturalWidth, 1).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, image.naturalWidth, 1).data];
    }"""
    matrix = np.reshape(card.locator(".weights").evaluate(colours), (-1, 4))
    assert matrix[-1, :3].min() > 150
    scale = np.reshape(card.locator(".scale img").evaluate(colours), (-1, 4))
    assert matrix.tolist() == scale[[0, len(scale) // 2, -1]].tolist()
    assert tab.texts(".scale span") == ["0", "0.010", "0.040"]


@pytest.mark.parametrize("audio", ["embed", "link"])
def test_a_stretch_plays_and_no_more_of_its_tape(tab, trained, audio):
    write_sound(trained / "tape/dawn.wav", seconds=9)
    write_rows(trained / "tape/rows.csv", [["file_name", "start", "end", "caption"], ["dawn.wav", 5, 6, "A dog barks"]])
    cli("extract", "tape")
    page = tab.open(Path(report_of("tiny", audio=audio)["path"]))
    player, start = page.locator("audio").first, 5 if audio == "link" else 0
    assert tab.duration(player) == pytest.approx(9 if audio == "link" else 1, abs=0.1)
    assert player.evaluate("audio => audio.currentTime") == start
    page.locator(".spectrograms").first.click()
    stopped = "audio => new Promise(done => audio.paused ? done() : audio.addEventListener('pause', done))"
    player.evaluate(stopped)
    assert start + 0.9 < player.evaluate("audio => audio.currentTime") < start + 3


def test_the_confusion_matrix_shows_labels_as_text(tab, listener):
    for folder, kind, seed in [
        ("dog", "dog", 100),
        ("dog", "bell", 101),
        ("bell", "bell", 102),
        ("<b>owl", "dog", 103),
    ]:
        write(Path("new", folder, f"{seed}.wav"), made_up_sound(kind, seed))
    cli("report", "new", "--run=listener", "-o", "page.html", "-j1")
    tab.open(Path("page.html"))
    assert tab.texts("#scores thead th") == ["Label accuracy", "Macro F1"]
    assert tab.texts("#labels thead th")[3:] == ["bell", "dog", "[none of these]"]
    assert tab.texts("#labels tbody th") == ["bell", "dog", "[none of these]"]
    assert tab.texts("#labels :is(.right, .wrong)") == ["1", "", "", "1", "1", "", "", "1", ""]
    assert tab.texts("#labels .caveat") == ["Labels that the model lacks count as none of these: <b>owl."]
    assert sorted(tab.texts(".score")) == ["0.00", "0.00", "1.00", "1.00"]
