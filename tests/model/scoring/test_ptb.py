"""The tokeniser, against recorded answers of the official one and, where Java is there, against the jar itself."""

import csv
import random
import shutil
import subprocess

import pytest

from aacpipe.model.scoring.java import official_jar
from aacpipe.model.scoring.ptb import tokenize_captions

CASES = [
    ("A dog barks, then growls.", "a dog barks then growls"),
    ("", ""),
    ("   ", ""),
    ("...", ""),
    ("Someone can't stop and won't; they cannot.", "someone ca n't stop and wo n't they can not"),
    ("He's gonna say they've gotta go", "he 's gon na say they 've got ta go"),
    ("The dogs' bowls and the cat's bell", "the dogs bowls and the cat 's bell"),
    ("IT ISN'T LOUD", "it is n't loud"),
    ("It’s “very” loud, isn’t it?", "it 's very loud is n't it"),
    ("A man says \"hello\" and 'bye'", "a man says hello and bye"),
    ("'Tis five o'clock, ma'am", "'t is five o'clock ma'am"),
    ("rock 'n' roll from the '90s and the 80's", "rock 'n' roll from the '90s and the 80 's"),
    ("y'all c'mon, let 'em", "y' all c'mon let 'em"),
    ("A high-pitched, low- and mid-range hum", "a high-pitched low and mid-range hum"),
    ("pro- and anti- chants", "pro- and anti- chants"),
    ("A beep - then -- a pause — and – silence…", "a beep then a pause and silence"),
    ("wind and/or rain w/ thunder at 60 km/h", "wind and/or rain w / thunder at 60 km/h"),
    ("a (distant) [loud] {bell}", "a -lrb- distant -rrb- -lsb- loud -rsb- -lcb- bell -rcb-"),
    ("beep(s)", "beep -lrb- s -rrb-"),
    ("3 beeps, 1,000 drops, 2.5 s at 3:45 on 12/05/2020", "3 beeps 1,000 drops 2.5 s at 3:45 on 12/05/2020"),
    ("a 44.1kHz 16-bit 2.5-inch 2nd take", "a 44.1 khz 16-bit 2.5-inch 2nd take"),
    ("-5 dB +3 50% $4 £2 €1 #1 20°C", "-5 db +3 50 % $ 4 # 2 $ 1 # 1 20 ° c"),
    ("1 1/2 turns and ½ more", "1\xa01/2 turns and 1/2 more"),
    ("call (555) 123-4567", "call -lrb-555-rrb-\xa0123-4567"),
    ("Mr. Smith vs. Dr. Jones on Main St.", "mr. smith vs. dr. jones on main st."),
    ("birds, insects, etc.", "birds insects etc."),
    ("e.g. a car, i.e., traffic at 5 a.m. in the U.S.", "e.g. a car i.e. traffic at 5 a.m. in the u.s."),
    ("No. 5 says no.", "no. 5 says no"),
    ("They wash. In Wash.", "they wash in wash."),
    ("a bell in C. The end", "a bell in c the end"),
    ("R&B, r&b, drum & bass, &amp; more", "r&b r & b drum & bass & more"),
    ("rain.Thunder!wind?hail", "rain.thunder!wind?hail"),
    ("loud!!! really?!", "loud !!! really ?!"),
    ("stop., go", "stop. go"),
    ("A café’s naïve piñata, ÉCLAIR", "a café 's naïve piñata éclair"),
    ("cafe\u0301 de\xadlay", "cafe\u0301 delay"),
    ("雨の音 и гром", "雨の音 и гром"),
    ("a dog 🐶 barks ♪", "a dog barks ♪"),
    ("dog_bark_01.wav and take2.mp3 play", "dog_bark_01 wav and take2.mp3 play"),
    ("see www.example.com or http://example.org/a?b=c", "see www.example.com or http://example.org/a?b=c"),
    ("me@example.org @me #rain", "me@example.org @me #rain"),
    ("<unk> barks <eos>", "<unk> barks <eos>"),
    ("a ||| b", "a | | | b"),
    ("a line\nbreak\tand\xa0tab", "a line break and tab"),
    ("nice :) *clap* x=y C++ F#", "nice :-rrb- * clap * x = y c++ f#"),
]


@pytest.fixture
def official_tokenizer(tmp_path):
    """pycocoevalcap's tokeniser, but with its input file outside site-packages."""
    wrapper = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer", reason="needs the extra java-metrics")
    if not shutil.which("java"):
        pytest.skip("needs Java")

    def tokenize(captions):
        text = tmp_path / "captions.txt"
        text.write_bytes("\n".join(caption.replace("\n", " ") for caption in captions).encode())
        jar = official_jar(f"tokenizer/{wrapper.STANFORD_CORENLP_3_4_1_JAR}")
        command = ["java", "-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase", text]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.decode().split("\n")
        return [" ".join(w for w in line.rstrip().split(" ") if w not in wrapper.PUNCTUATIONS) for line in lines]

    return tokenize


def differences(captions, official_tokenizer):
    rows = zip(captions, official_tokenizer(captions), tokenize_captions(captions), strict=True)
    return [(caption, official, ours) for caption, official, ours in rows if official != ours]


@pytest.mark.parametrize(("caption", "expected"), CASES)
def test_awkward_caption(caption, expected):
    assert tokenize_captions([caption, "x"]) == [expected, "x"]


def test_the_recorded_answers_are_the_jars(official_tokenizer):
    captions = [line for caption, _ in CASES for line in (caption, "x")]
    assert official_tokenizer(captions)[::2] == [expected for _, expected in CASES]


def test_the_next_caption_decides_whether_a_last_letter_is_an_initial():
    assert tokenize_captions(["A note in B.", "The end"])[0] == "a note in b"
    assert tokenize_captions(["A note in B.", "Birds sing"])[0] == "a note in b."


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n", "\v", "\f", "\x85", "\u2028", "\u2029"])
def test_a_line_break_is_a_space(line_break):
    assert tokenize_captions([f"a dog{line_break}barks", "rain"]) == ["a dog barks", "rain"]


def test_no_captions():
    assert tokenize_captions([]) == []


def test_every_clotho_caption(shared_data, official_tokenizer):
    captions = []
    for path in sorted(shared_data.glob("clotho-v*/clotho_captions_*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            captions += [caption for row in list(csv.reader(file))[1:] for caption in row[1:]]
    assert len(captions) == 5 * (3839 + 1045 + 1045 + 2893 + 1045)
    assert differences(captions, official_tokenizer) == []


def test_random_mixtures(official_tokenizer):
    words = [word for caption, _ in CASES for word in caption.split()]
    marks = [*".,'-.,'-\"!?;:()[]{}/\\&%$#@*+=<>_|~^`’‘“”–—…°½£€²×«»\xa0\xad\u2010\t\u200b", "...", "--", ". "]
    characters = [*"aAnNtsSdoOlyIT019 '’.-,/", "22", "333", "4444"]
    choose = random.Random(0)
    captions = [
        "".join(choose.choice(choose.choice(pools)) for _ in range(choose.randint(1, 9)))
        for pools in [(words, marks, " "), (words, words, " "), (characters,)]
        for _ in range(3000)
    ]
    assert differences(captions, official_tokenizer) == []


def test_the_alphabets_and_symbols(official_tokenizer):
    codes = [*range(0x20, 0x3200), *range(0xA700, 0xAC10), *range(0xFE00, 0x10000), 0x1F436, 0x20000]
    characters = [chr(code) for code in codes if code not in (0x85, 0x2028, 0x2029)]
    assert differences([f"{one} q{one}q" for one in characters], official_tokenizer) == []
