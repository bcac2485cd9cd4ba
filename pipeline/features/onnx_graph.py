"""Finding the embeddings in an ONNX graph, and cutting the graph down to what computes them."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import NodeProto, TensorProto, numpy_helper

from ..base.errors import AacpipeError
from .encoder_files import ONNX_MODEL

_LAYER = re.compile("Conv|Gemm|MatMul")  # with their quantised and fused variants
_REARRANGING = re.compile("Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Identity")
_OF_ANY_BATCH = re.compile("(QLinear)?(Conv|(Global)?AveragePool)|Relu|Clip|BatchNormalization|(Deq|Q)uantizeLinear")


class Graph:
    """A model with one input. The `files` are its own and those of its weights, and errors call it `name`."""

    def __init__(self, name: str, files: Mapping[str, Path]) -> None:
        self._name, self._model = name, onnx.load_model_from_string(files[ONNX_MODEL].read_bytes())
        self._graph = graph = self._model.graph
        for tensor in _within(self._model, TensorProto):
            if tensor.data_location == TensorProto.EXTERNAL:  # onnx's own loader refuses links
                place = {entry.key: entry.value for entry in tensor.external_data}
                start, length = int(place.get("offset", 0)), int(place.get("length", -1))
                tensor.raw_data = np.fromfile(files[place["location"]], np.uint8, length, offset=start).tobytes()
                tensor.data_location = TensorProto.DEFAULT
        self._makers = {output: node for node in graph.node for output in node.output if output}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        inputs = {value.name: value for value in graph.input if value.name not in self._constants}
        if len(inputs) != 1:
            raise AacpipeError(f"{name} has the inputs {list(inputs)}, but an encoder has just one, for the sound.")
        (self.input,) = inputs.values()
        self._reads = {output: _read_by(node) for output, node in self._makers.items()}
        self._depths = {self.input.name: 0}  # of the tensors that depend on the sound
        for output in TopologicalSorter(self._reads).static_order():
            if depths := [self._depths[read] for read in self._reads.get(output, ()) if read in self._depths]:
                self._depths[output] = max(depths) + 1
        layers = (node for node in graph.node if _LAYER.search(node.op_type) and node.input[0] in self._depths)
        weighted = (layer for layer in layers if _weights_of(layer) not in self._depths)
        self.layers = sorted(weighted, key=lambda layer: self._depths[layer.output[0]])

    def embeddings(self, wanted: str) -> str:
        """Return the tensor to store: the one `wanted`, an output named so, or the input of the last linear layer."""
        outputs = [value.name for value in self._graph.output if value.name in self._depths]
        if wanted and wanted not in self._depths:
            inner = [layer.input[0] for layer in self.layers[:-4:-1]]
            likely = dict.fromkeys([*get_close_matches(wanted, self._depths), *inner, *outputs])
            raise AacpipeError(f"{self._name} computes no tensor '{wanted}'. Try one of: {', '.join(likely)}.")
        tensor = wanted or min((name for name in outputs if "embed" in name.lower()), key=len, default="")
        if not tensor and self.layers and self._is_classifier(self.layers[-1]):
            tensor = self.layers[-1].input[0]
        tensor = tensor or max(outputs, key=self._depths.__getitem__)
        maker = self._makers.get(tensor)
        return maker.input[0] if maker and maker.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") else tensor

    def has_channels_first(self, tensor: str) -> bool:
        """Whether a tensor's width is its second axis, as around a convolution, and not its last."""
        nodes = [*(layer for layer in self.layers if layer.input[0] == tensor), *self._upstream(tensor)]
        telling = (node.op_type for node in nodes if re.search("Conv|Gemm|MatMul|Transpose|Reshape", node.op_type))
        return "Conv" in next(telling, "")

    def quantisation(self, tensor: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the scale and the zero point of a tensor of whole numbers, from a node that reads it."""
        for node in self._graph.node:
            if node.input[:1] == [tensor] and re.match("DequantizeLinear|QLinear|QGemm", node.op_type):
                scale, zero, *_ = (*(self._value(name) for name in node.input[1:3] if name), np.array(0))
                return scale, zero
            is_passed_on = node.input[:1] == [tensor] and _REARRANGING.fullmatch(node.op_type)
            if is_passed_on and (found := self.quantisation(node.output[0])):
                return found
        return None

    def unsign_weights(self, layers: list[NodeProto]) -> None:
        """Restate signed 8-bit weights as unsigned ones. On x86 without VNNI, sums overflow with the signed."""
        slots = []  # the weights and their zero points, as nodes with places among their inputs
        for layer in layers:
            if not re.search("^Q|Integer", layer.op_type):  # so its weights come from a DequantizeLinear, if at all
                node, weights, zero = self._makers.get(layer.input[1], layer), 0, 2
            elif self._is_signed(layer, 2):  # signed inputs need signed weights
                continue
            else:
                node, weights, zero = (layer, 3, 5) if layer.op_type.startswith("Q") else (layer, 1, 3)
            quantiser = self._makers.get(node.input[weights]) if self._is_signed(node, zero) else None
            pair = [(quantiser, 2) if quantiser and quantiser.input else (node, weights), (node, zero)]
            slots += pair if all(self._is_signed(*slot) for slot in pair) else []
        for number, (node, place) in enumerate(slots):
            if self._is_signed(node, place):
                values = self._value(node.input[place]).view(np.uint8) ^ np.uint8(128)
                node.input[place] += f" unsigned {number}"
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), node.input[place]))

    def free_batch(self, tensor: str) -> bool:
        """Let a plain convolutional network, fixed to batches of one, take any number. Return whether it is one."""
        others = [node for node in self._upstream(tensor) if not _OF_ANY_BATCH.fullmatch(node.op_type)]
        shapes = [node.op_type == "Reshape" and self._constants.get(node.input[1]) for node in others]
        if not all(shape and shape.dims == [2] and numpy_helper.to_array(shape)[0] == 1 for shape in shapes):
            return False
        for node in others:
            node.CopyFrom(onnx.helper.make_node("Flatten", node.input[:1], node.output))
        self.input.type.tensor_type.shape.dim[0].dim_param = "batch"
        return True

    def cut_at(self, tensor: str) -> bytes:
        """Return the model with `tensor` as its one output, and without all that this doesn't need."""
        graph, needed = self._graph, set(self._sources(tensor))
        nodes = [node for node in graph.node if needed.intersection(node.output)]
        needed.update(*(node.input for node in nodes))
        weights = [constant for constant in graph.initializer if constant.name in needed]
        cut = onnx.helper.make_graph(nodes, "encoder", [self.input], [onnx.ValueInfoProto(name=tensor)], weights)
        versions = {"ir_version": max(self._model.ir_version, 4), "opset_imports": self._model.opset_import}
        return onnx.helper.make_model(cut, functions=self._model.functions, **versions).SerializeToString()

    def _is_classifier(self, layer: NodeProto) -> bool:
        """Whether a layer is linear, as a 1x1 convolution is too, and reads more than the sound itself."""
        weights = [self._constants[name] for name in self._sources(_weights_of(layer)) if name in self._constants]
        is_linear = "Conv" not in layer.op_type or all(size == 1 for tensor in weights for size in tensor.dims[2:])
        before = (node.op_type for node in self._upstream(layer.input[0]) if not _REARRANGING.fullmatch(node.op_type))
        return is_linear and any(not re.search("Cast|uantizeLinear", operator) for operator in before)

    def _sources(self, tensor: str) -> list[str]:
        """Return a tensor and all that it is computed from, the nearest first."""
        names, seen = [tensor], {tensor}
        for name in names:
            names += (new := [read for read in self._reads.get(name, ()) if read not in seen])
            seen.update(new)
        return names

    def _upstream(self, tensor: str) -> list[NodeProto]:
        """Return the nodes that the sound passes on its way to a tensor, the nearest first."""
        return [self._makers[name] for name in self._sources(tensor) if self._depths.get(name)]

    def _value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def _is_signed(self, node: NodeProto, place: int) -> bool:
        constant = self._constants.get(node.input[place]) if place < len(node.input) else None
        return constant is not None and constant.data_type == TensorProto.INT8


def _weights_of(layer: NodeProto) -> str:
    return layer.input[3 if layer.op_type.startswith("Q") else 1]


def _read_by(node: NodeProto) -> list[str]:
    """Return the tensors that a node reads, with those that its branches and loops do."""
    return list(dict.fromkeys(name for inner in (node, *_within(node, NodeProto)) for name in inner.input if name))


def _within(message: Message, kind: Any) -> Iterator[Any]:
    """Yield each part of a `kind` in a message, however deep it lies."""
    for field, value in message.ListFields():
        for part in () if not field.message_type else [value] if isinstance(value, Message) else value:
            if isinstance(part, kind):
                yield part
            if not isinstance(part, TensorProto):  # listing its fields would copy its weights
                yield from _within(part, kind)
