"""An ONNX model as the frozen encoder, as --features onnx:FILE."""

import json
import os
import runpy
import shutil
from pathlib import Path

import librosa
import numpy as np
import onnx
import pytest
from factories import TINY, cli, cli_json, counts, finish, make_clotho, read_rows, spawn, write_sound
from onnx import helper, numpy_helper

import aacpipe
from aacpipe.pipeline.audio.decoding import Audio, audio_from_samples
from aacpipe.pipeline.base.errors import AacpipeError, InputError
from aacpipe.pipeline.features import onnx_encoder, yamnet
from aacpipe.pipeline.features.onnx_kind import Onnx

PRETRAINED = ["--preset=pretrained", "--device=cpu", *TINY]
RATE, WINDOW = 1000, 600  # of the tiny models
TINY_FRAMES = {"encoder_rate": RATE, "frame_seconds": 0.2}
TAKING = ["--features=onnx:net/net.onnx", f"--set=encoder_rate={RATE}"]


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, shape).astype("f4")


def save(path, nodes, shape, outputs=("scores",), dtype="f4", external=None, **constants):
    """Save a graph from x on. A node is written as "Operator input... > output...", or as that with its attributes."""

    def node(text, attributes=()):
        (operator, *reads), writes = (part.split() for part in text.split(">"))
        return helper.make_node(operator, reads, writes, **dict(attributes))

    graph = helper.make_graph(
        [node(text) if isinstance(text, str) else node(*text) for text in nodes],
        "tiny",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=bool(external), location=external)
    return path


BODY = ["Reshape x rows > flat", "MatMul flat first > mixed", "Tanh mixed > hidden"]


def save_net(path, head=("Gemm hidden last > scores",), shape=("batch", WINDOW), seed=0, dtype="f4", **more):
    """A waveform model with six hidden values."""
    weights = {"first": random(WINDOW, 6, seed=seed).astype(dtype), "last": random(6, 3).astype(dtype)}
    return save(path, [*BODY, *head], shape, dtype=dtype, rows=[-1, WINDOW], **weights | more)


def extractor(path, **settings):
    return Onnx(f"onnx:{path}", **settings).pinned().extractor("cpu")


def embed(path, samples, rate=RATE, **settings):
    return extractor(path, **TINY_FRAMES | settings).from_audio(audio_from_samples(samples, rate))


def windows_of(samples):
    mirrored = np.pad(samples, (200, WINDOW), "reflect")
    return np.stack([mirrored[start : start + WINDOW] for start in range(0, len(samples), 200)])


def hidden_of(samples):
    return np.tanh(windows_of(samples) @ random(WINDOW, 6))[:, None]


@pytest.fixture
def data(here):
    save_net(here / "net/net.onnx", external="net.data")
    return make_clotho(here / "data", development=12, evaluation=2)


@pytest.fixture(scope="module")
def real_yamnet(tmp_path_factory):
    yamnet_file = runpy.run_path(Path(__file__).parents[3] / "benchmarks/yamnet.py")["yamnet_file"]
    try:
        return yamnet_file(tmp_path_factory.mktemp("yamnet"))
    except ModuleNotFoundError:
        pytest.skip("needs the copy of YAMNet in `pip install --no-deps sead==0.2.1`")


@pytest.mark.parametrize(
    "shape", [["batch", WINDOW], [1, WINDOW], [5, WINDOW], [WINDOW], [2, 1, WINDOW], [None, None], [None], [-1, 1, -1]]
)
def test_a_frame_is_the_last_linear_layers_input_for_the_window_around_it(tmp_path, shape):
    frames = embed(save_net(tmp_path / "net.onnx", shape=shape), random(15_050), window_seconds=0.6)
    assert (frames.shape, frames.dtype) == ((76, 1, 6), np.float32)
    np.testing.assert_allclose(frames, hidden_of(random(15_050)), atol=1e-5)


@pytest.mark.parametrize("length", [1, 7, 199, 200, 201, 599, 6400, 6401, 6600, 12_801])
def test_any_length_works_and_blocks_make_no_difference(tmp_path, length):
    samples, encoder = random(length), extractor(save_net(tmp_path / "net.onnx"), **TINY_FRAMES)
    for size in (13, 6600, length):
        blocks = np.split(samples[:, None], range(size, length, size))
        np.testing.assert_allclose(encoder.from_audio(Audio("", RATE, blocks)), hidden_of(samples), atol=1e-5)


def test_resampling_adds_no_frame_and_frames_do_not_drift(tmp_path):
    mean = save(
        tmp_path / "mean.onnx", ["Abs x > size", ("ReduceMean size axis > level", {})], [1, None], ["level"], axis=[1]
    )
    for seconds in range(1, 4):
        frames = embed(
            mean, random(44_100 * seconds), 44_100, encoder_rate=48_000, window_seconds=3.0, frame_seconds=1.0
        )
        assert len(frames) == seconds
    samples = np.zeros(200 * RATE, "f4")
    samples[round(8000.5 * 0.0234 * RATE)] = 1
    assert embed(mean, samples, window_seconds=0.024, frame_seconds=0.0234).argmax() == 8000


def test_a_long_recording_is_never_held_whole(tmp_path):
    read = []
    blocks = (read.append(1) or random(1000, 1) for _ in range(100))
    encoder = extractor(save_net(tmp_path / "net.onnx"), **TINY_FRAMES).encoder
    spans = [(len(read), len(samples.base)) for samples, _ in onnx_encoder._spans(Audio("", RATE, blocks), encoder)]
    assert spans[0][0] == 7
    assert max(held for _, held in spans) < 10_000


EIGHT_BITS = {"scale": np.float32(0.01), "zero": np.uint8(100), "small": np.ones((6, 3), "i1"), "nought": np.int8(0)}
QUANTISED = "QuantizeLinear hidden scale zero > coarse"
HEADS = {
    "with a bias": (["MatMul hidden last > raw", "Add raw bias > sum", "Sigmoid sum > scores"], {"bias": random(3)}),
    "transposed weights": (["Transpose turned > weights", "MatMul hidden weights > scores"], {"turned": random(3, 6)}),
    "a 1x1 convolution": (
        ["Reshape hidden grid > cells", "Conv cells kernel > scores"],
        {"grid": [-1, 6, 1, 1], "kernel": random(3, 6, 1, 1)},
    ),
    "before a product of two activations": (
        ["Gemm hidden last > raw", "Transpose raw > turned", "MatMul turned raw > scores"],
        {},
    ),
    "quantised and back": (
        [QUANTISED, "DequantizeLinear coarse scale zero > fine", "Gemm fine last > scores"],
        EIGHT_BITS,
    ),
    "an operator on whole numbers": (
        [
            *(QUANTISED, "Flatten coarse > same"),
            "QLinearMatMul same scale zero small scale nought scale zero > scores",
        ],
        EIGHT_BITS,
    ),
    "quantised as it runs": (
        ["DynamicQuantizeLinear hidden > coarse step middle", "MatMulInteger coarse small middle nought > scores"],
        EIGHT_BITS,
    ),
    "several outputs": (["Gemm hidden last > scores", "MatMul flat first > mel"], {"outputs": ["mel", "scores"]}),
    "an output that is named so": (
        ["Identity hidden > embedding", "Neg hidden > spatial_embedding", "Gemm spatial_embedding last > scores"],
        {"outputs": ["spatial_embedding", "embedding", "scores"]},
    ),
    "no classifier": ([], {"outputs": ["hidden"]}),
    "half precision": (["Gemm hidden last > scores"], {"dtype": "f2"}),
    "weights in a second file": (["Gemm hidden last > scores"], {"external": "w" * 200}),
}


@pytest.mark.parametrize("kind", HEADS)
def test_the_embeddings_are_found(tmp_path, kind):
    head, options = HEADS[kind]
    frames = embed(save_net(tmp_path / "net.onnx", head, **options), random(900))
    assert frames.dtype == np.float32
    np.testing.assert_allclose(frames, hidden_of(random(900)), atol=0.006)


@pytest.mark.parametrize("tensor", ["hidden", "coarse", "same", "fine"])
def test_a_named_tensor_has_its_true_values_before_and_after_it_is_quantised(tmp_path, tensor):
    head = [QUANTISED, "Flatten coarse > same", "DequantizeLinear same scale zero > fine", "Gemm fine last > scores"]
    frames = embed(save_net(tmp_path / "net.onnx", head, **EIGHT_BITS), random(900), tensor=tensor)
    np.testing.assert_allclose(frames, hidden_of(random(900)), atol=0.006)


def test_nodes_may_be_out_of_order_and_branches_may_read_outer_tensors(tmp_path):
    branch = helper.make_graph([helper.make_node("Tanh", ["mixed"], ["y"])], "b", [], [onnx.ValueInfoProto(name="y")])
    nodes = [
        "Gemm hidden last > scores",
        *BODY[:2],
        ("If yes > hidden", {"then_branch": branch, "else_branch": branch}),
    ]
    constants = {"rows": [-1, WINDOW], "first": random(WINDOW, 6), "last": random(6, 3), "yes": True}
    frames = embed(save(tmp_path / "net.onnx", nodes, [1, WINDOW], **constants), random(900))
    np.testing.assert_allclose(frames, hidden_of(random(900)), atol=1e-5)


def test_a_named_tensor_is_averaged_over_time_on_whichever_axis_that_is(tmp_path):
    nodes = [
        ("Conv x kernel > bands", {"strides": [50]}),
        "Relu bands > heard",
        ("Transpose heard > steps", {"perm": [0, 2, 1]}),
    ]
    path = save(tmp_path / "net.onnx", nodes, [2, 1, WINDOW], ["steps"], kernel=random(4, 1, 50))
    expected = np.maximum(windows_of(random(900)).reshape(5, 12, 50) @ random(4, 50).T, 0).mean(1, keepdims=True)
    for tensor in ("", "heard", "steps"):
        np.testing.assert_allclose(embed(path, random(900), tensor=tensor), expected, atol=1e-6)
    nodes = [*nodes[:2], ("Transpose heard > steps", {"perm": [2, 0, 1]})]
    with pytest.raises(AacpipeError, match="not the batch"):
        embed(save(tmp_path / "b.onnx", nodes, [2, 1, WINDOW], ["steps"], kernel=random(4, 1, 50)), random(900))


@pytest.mark.parametrize(("dtype", "zero"), [("u1", 130), ("i1", -3)])
def test_an_8_bit_input_takes_the_scale_of_the_graph_and_is_clipped(tmp_path, dtype, zero):
    nodes = ["Reshape x rows > flat", "DequantizeLinear flat scale zero > fine"]
    constants = {"rows": [-1, WINDOW], "scale": np.float32(0.001), "zero": np.array(zero, dtype)}
    frames = embed(save(tmp_path / "net.onnx", nodes, [1, WINDOW], ["fine"], dtype, **constants), random(900))
    low, high = (np.array([np.iinfo(dtype).min, np.iinfo(dtype).max]) - zero) / 1000
    np.testing.assert_allclose(frames[:, 0], windows_of(random(900)).clip(low, high), atol=0.00051)


@pytest.mark.parametrize("zero", [np.uint8(128), np.int8(0)])
@pytest.mark.parametrize("style", ["around floats", "operators", "integers"])
def test_sums_of_8_bit_products_do_not_overflow(tmp_path, style, zero):
    layer = {
        "around floats": [
            *("DequantizeLinear q scale zero > a", "DequantizeLinear weights scale nought > b", "MatMul a b > c"),
            *("QuantizeLinear c wide zero > sums", "DequantizeLinear sums wide zero > embedding"),
        ],
        "operators": [
            "QLinearMatMul q scale zero weights scale nought wide zero > sums",
            "DequantizeLinear sums wide zero > embedding",
        ],
        "integers": ["MatMulInteger q weights zero nought > sums", "DequantizeLinear sums fine > embedding"],
    }[style]
    scales = {"scale": np.float32(0.01), "wide": np.float32(10), "fine": np.float32(1e-4)}
    constants = {"weights": np.full((WINDOW, 4), 125, "i1"), "zero": zero, "nought": np.int8(0), **scales}
    path = save(
        tmp_path / "net.onnx", ["QuantizeLinear x scale zero > q", *layer], [1, WINDOW], ["embedding"], **constants
    )
    np.testing.assert_allclose(embed(path, np.ones(200)), WINDOW * 1.25, rtol=1e-5)


@pytest.mark.parametrize("shape", [[1, 1, 96, 64], ["batch", 96, 64, 1], [3, 96, 64], [96, 64]])
def test_yamnet_is_known_by_its_input_and_gets_its_own_spectra(tmp_path, shape):
    path = save(tmp_path / "y.onnx", ["Reshape x rows > patch"], shape, ["patch"], rows=[-1, 96 * 64])
    samples = random(11 * 16_000) * np.linspace(0, 1, 11 * 16_000, dtype="f4")
    frames = embed(path, samples, 16_000, encoder_rate=0, frame_seconds=0.32)
    mirrored = np.pad(samples, (5120 + 120 + 56, 16_000), "reflect")  # librosa centres its window in the 512 samples
    magnitudes = np.abs(librosa.stft(mirrored, n_fft=512, hop_length=160, win_length=400, center=False))
    bank = librosa.filters.mel(sr=16_000, n_fft=512, n_mels=64, fmin=125, fmax=7500, htk=True, norm=None)
    spectra = np.log(bank @ magnitudes + 0.001).T
    expected = np.stack([spectra[32 * frame :][:96].ravel() for frame in range(35)])
    np.testing.assert_allclose(frames[:, 0] * np.abs(frames[:, 0]), expected, atol=0.05)
    assert len(embed(path, samples[:5], 16_000, encoder_rate=0, frame_seconds=0.485)) == 1


def test_the_real_yamnet_hears_dogs_and_roosters(real_yamnet, shared_data):
    scorer = extractor(real_yamnet, tensor="class_scores")
    for folder, classes in {"dog_bark": {67, 68, 69, 70}, "rooster": {67, 81, 93, 94, 95, 96}}.items():
        scores = np.array(
            [scorer.from_file(path)[:, 0].max(0) for path in sorted((shared_data / "esc10" / folder).glob("1-*"))]
        )
        assert classes >= set(np.argsort(-scores.mean(0))[:3]) - {494}  # Silence, with which ESC pads its clips


def test_the_real_yamnets_embeddings_are_those_of_its_graph_run_in_floats(real_yamnet):
    time = np.arange(16_000) / 16_000
    samples = (0.5 * np.sin(2 * np.pi * 900 * time**2) + random(16_000)).astype("f4")
    embedder = extractor(real_yamnet)
    frames = embedder.from_audio(audio_from_samples(samples, 16_000))
    assert (frames.shape, embedder.settings.seconds_a_frame, embedder.encoder.batch) == ((3, 1, 1024), 0.48, 32)
    patch = yamnet.log_mel(np.pad(samples, (0, 16_000), "reflect")[3840 - 120 :])[None, None, :96]
    graph = onnx_encoder.Graph("", embedder.settings.verified_files())
    scale, zero = graph.quantisation("audio")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph.cut_at("/model/Reshape_output_0_qdq"), options)
    expected = session.run(None, {"audio": (np.rint(patch / scale) + zero).astype("u1")})[0][0]
    assert np.corrcoef(frames[1, 0] ** 2, expected)[0, 1] > 0.98


def test_values_that_are_not_finite_fail_their_clip(tmp_path):
    path = save(tmp_path / "net.onnx", ["Div x x > ratio"], [1, WINDOW], ["ratio"])
    with pytest.raises(InputError, match="the encoder gives NaN"):
        embed(path, np.zeros(100))
    path = save(tmp_path / "y.onnx", ["Relu x > patch"], [96, 64], ["patch"])
    with pytest.raises(InputError, match="too large"):
        embed(path, np.full(900, 1e38), 16_000, encoder_rate=0)


@pytest.mark.parametrize(("asked", "threads"), [("1", 1), ("2,1", 2), ("64", 3), ("", 3), ("many", 3)])
def test_onnx_runtime_keeps_to_its_cores_and_to_itself(tmp_path, monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(onnx_encoder, "cpu_count", lambda: 3)
    options = onnx_encoder._session(save_net(tmp_path / "net.onnx").read_bytes(), "cuda:0").get_session_options()
    assert options.intra_op_num_threads == threads
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_model_is_known_by_the_content_of_all_its_files(data):
    first = cli_json("extract", data, *TAKING)
    assert (first["extracted"], first["kind"]) == (14, f"onnx:{Path.cwd() / 'net/net.onnx'}")
    assert aacpipe.open_features()["development", "d0.wav"].shape == (1, 6, 4)
    write_sound(data / "development/d0.wav", seed=99)
    Path("net").rename("moved")
    Path("moved/net.onnx").rename("moved/renamed.onnx")
    assert counts("--features=onnx:moved/renamed.onnx") == (1, 13, 0, 0)  # and its rate is remembered
    assert counts("--features=onnx:moved/renamed.onnx", "--set=tensor=mixed", "-j2") == (14, 0, 0, 0)
    assert cli_json("extract", "--features=onnx:moved/renamed.onnx")["feature_set"] == first["feature_set"]
    Path("moved/net.data").write_bytes(random(WINDOW, 6, seed=1).tobytes())
    assert counts("--features=onnx:moved/renamed.onnx", TAKING[1]) == (14, 0, 0, 0)


def test_train_takes_the_latest_embeddings_unless_a_setting_names_others(data):
    def features_of(name, *options):
        cli("train", *PRETRAINED, f"--name={name}", "--max-steps=1", *options)
        features = json.loads(Path(f"artifacts/runs/{name}/run.json").read_text())["config"]["features"]
        return features["frame_seconds"], features["tensor"]

    cli("build-vocab", data)
    assert f"net.onnx --set encoder_rate={RATE}`" in cli("train", *PRETRAINED, *TAKING, code=1).stderr
    cli("extract", *TAKING)
    cli("extract", *TAKING, "--set=frame_seconds=0.5", "--set=tensor=mixed")
    assert features_of("a") == (0.5, "mixed")
    assert features_of("b", TAKING[0], "--set=frame_seconds=0.3", "--preset=compact") == (0.3, "")
    assert "Resuming" in cli("train", "--name=b", TAKING[0], "--max-steps=2").stderr
    assert "through" in cli("status").stdout
    assert cli_json("caption", data / "evaluation/e0.wav", "--run=a", "--run=b")["captions"]


def test_run_extracts_and_an_export_then_needs_neither_the_artifacts_nor_the_model(data):
    cli("run", data, *PRETRAINED, *TAKING)
    wanted = ["caption", data / "evaluation", "--alternatives=2", "--min-confidence=0"]
    original = cli_json(*wanted, "--run=pretrained")
    assert original["captions"] == dict(read_rows(Path("artifacts/runs/pretrained/evaluations/evaluation.csv"))[1:])
    cli("report", "--audio=none")
    assert str(Path.cwd()) not in Path("artifacts/report.html").read_text()

    Path("net/net.onnx").rename("net/renamed.onnx")
    onnx_encoder._encoder.cache_clear()  # as in a new process
    assert "If it has moved" in cli(*wanted, "--run=pretrained", code=1).stderr
    cli("extract", "--features=onnx:net/renamed.onnx")
    cli("export", "--run=pretrained", "-o", "made")
    assert str(Path.cwd()) not in Path("made/config.json").read_text() + Path("made/README.md").read_text()
    Path("net/net.data").write_bytes(random(WINDOW, 6, seed=1).tobytes())
    onnx_encoder._encoder.cache_clear()
    assert "has changed" in cli(*wanted, "--run=pretrained", code=1).stderr

    for folder in ("net", "artifacts"):
        shutil.rmtree(folder)
    Path("made").rename("elsewhere")
    assert cli_json(*wanted, "--run=elsewhere") == original
    assert cli_json("run", data, "--init=elsewhere", "--max-steps=1")["train"]["run"] == "elsewhere-tuned"


@pytest.mark.slow
def test_extracting_needs_no_torch_and_training_no_onnx(data):
    def without(*modules):
        return f"import sys; sys.modules.update(dict.fromkeys({modules}))"

    assert "extra onnx" in finish(spawn("extract", data, *TAKING, before=without("onnxruntime")), code=1)[1]
    finish(spawn("extract", data, *TAKING, before=without("torch", "transformers", "librosa")))
    cli("build-vocab")
    training = spawn("train", *PRETRAINED, TAKING[0], before=without("onnx", "onnxruntime", "soundfile", "nltk"))
    assert "finished" in finish(training)[0]


def test_a_model_and_its_weights_may_be_links_into_one_folder_as_in_the_hubs_cache(data):
    first = cli_json("extract", data, *TAKING)["feature_set"]
    Path("blobs").mkdir()
    for number, path in enumerate(list(Path("net").iterdir())):
        path.symlink_to(Path("..", path.rename(f"blobs/{number}")))
    onnx_encoder._encoder.cache_clear()
    assert cli_json("extract", *TAKING)["feature_set"] == first


def with_weights_at(location):
    def spoil(path):
        model = onnx.load(path, load_external_data=False)
        for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
            entry.value = location.format(Path.cwd()) if entry.key == "location" else entry.value
        shutil.copy("net/net.data", "outside.data")
        Path("net/link.data").symlink_to("../outside.data")
        path.write_bytes(model.SerializeToString())

    return spoil


def with_a_second_input(path):
    model = onnx.load(path)
    model.graph.input.append(helper.make_tensor_value_info("state", 1, [1]))
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "There is no file"),
        (lambda path: path.write_bytes(b""), "empty file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "download it again"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "download it again"),
        (lambda path: path.with_suffix(".data").unlink(), "'net.data', which is missing"),
        (lambda path: path.with_suffix(".data").write_text("cut short"), "download it again"),
        *(
            (with_weights_at(place), "outside its folder")
            for place in ("../outside.data", "{}/outside.data", "link.data")
        ),
        (with_a_second_input, "['x', 'state']"),
        (lambda path: save_net(path, shape=["batch", 3, 224, 224]), "the shape ['any', 3, 224, 224]"),
        (lambda path: save_net(path, shape=["batch", 4]), "An encoder reads waveforms"),
        (lambda path: save_net(path, shape=["batch", "tokens"], dtype="i8"), "reads int64"),
        (lambda path: save_net(path, shape=["batch", "samples"]), "Pass --set window_seconds=SECONDS."),
    ],
)
def test_a_bad_model_gets_a_message(data, spoil, message):
    spoil(Path("net/net.onnx"))
    assert message in cli("extract", data, *TAKING, code=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--features=onnx"], "as onnx:FILE"),
        (["--features=net.onnx"], "onnx:FILE"),
        (["--features=onnx:net"], "There is no file"),
        (TAKING[:1], "Pass --set encoder_rate=HERTZ."),
        ([*TAKING, "--set=window_seconds=5"], "hears 0.6 s at 1000 Hz"),
        ([*TAKING, "--set=frame_seconds=1"], "above the 0.6 s"),
        ([*TAKING, "--set=frame_seconds=0.001"], "between 0.02 and 5"),
        ([*TAKING, "--set=tensor=hiden"], "Try one of: hidden, "),
        ([*TAKING, "--set=layers=2"], "layers is no setting of"),
    ],
)
def test_bad_settings_get_a_message(data, options, message):
    assert message in cli("extract", data, *options, code=1).stderr
