"""A CUDA device that is really the CPU, and that is as strict as the real one, or stricter.

A tensor is on it if its storage is marked. Any call that mixes marked and unmarked tensors fails, and so does float64,
which Apple's GPUs lack. Within `no_waiting`, so does whatever would make the host wait for the device.
"""

import contextlib

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
READS = {"item", "tolist", "equal", "__bool__", "__int__", "__float__", "__index__", "__format__"}
SHAPED_BY_VALUES = {"nonzero", "masked_select", "unique", "unique_consecutive", "bincount"}
INDEXING = {"__getitem__", "__setitem__"}
INDIFFERENT = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


class DeviceFault(AssertionError):
    pass


def has_mark(tensor, mark="is_remote"):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), mark, False)


def marked(tensor, mark="is_remote"):
    with torch._C.DisableTorchFunction():
        setattr(tensor.untyped_storage(), mark, True)
    return tensor


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def is_gpu(value):
    return (isinstance(value, torch.device) and value.type == "cuda") or (
        isinstance(value, str) and value[:4] == "cuda"
    )


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.may_wait, self.calls = True, 0

    @contextlib.contextmanager
    def plugged_in(self):
        by_device = torch._C._group_tensors_by_device_and_dtype

        def grouped(lists, *others):
            groups = by_device(lists, *others).items()
            return {(GPU if has_mark(own[0][0][0]) else CPU, dtype): own for (_, dtype), own in groups}

        with pytest.MonkeyPatch.context() as patch, self:
            patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped)
            patch.setattr(torch.cuda, "device_count", lambda: 1)
            patch.setattr(torch.cuda, "is_available", lambda: True)
            patch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
            patch.setattr(torch.Tensor, "pin_memory", lambda tensor: marked(tensor.clone(), "is_pinned"))
            yield

    @contextlib.contextmanager
    def no_waiting(self):
        self.may_wait = False
        try:
            yield
        finally:
            self.may_wait = True

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__" and function.__self__.__name__ == "device":
            return GPU if has_mark(args[0]) else function(*args)
        if name in ("to", "cpu"):
            return self._moved(args[0], *((CPU,) if name == "cpu" else args[1:]), **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        inputs, is_made_there = tensors_in((args, kwargs)), is_gpu(kwargs.get("device"))
        if not (is_made_there or any(map(has_mark, inputs))):
            return function(*args, **kwargs)
        self.calls += 1
        self._check(name, args, inputs, is_made_there)
        result = function(*args, **tree_map(lambda each: CPU if is_gpu(each) else each, kwargs))
        for tensor in tensors_in(result) if name != "copy_" else ():
            if marked(tensor).dtype == torch.float64:
                raise DeviceFault(f"{name} made float64")
        return result

    def _check(self, name, args, inputs, is_made_there):
        if name in ("numpy", "__array__"):
            raise DeviceFault("NumPy can't read the device")
        if name == "ctc_loss":  # it takes the lengths on the host
            inputs = inputs[:2]
            if any(map(has_mark, args[2:4])):
                self._wait("ctc_loss reads its lengths back")
        on_host = [each for each in inputs if each.ndim and not has_mark(each)]
        if on_host and (name == "copy_" or (name in INDEXING and has_mark(args[0]))):
            self._wait(f"{name} copies and blocks")
        elif on_host and name not in INDIFFERENT and not is_made_there:
            raise DeviceFault(f"{name} mixes devices")
        is_masking = name in INDEXING and any(each.dtype == torch.bool for each in tensors_in(args[1]))
        repeats_by_values = name == "repeat_interleave" and len(inputs) > 1
        if name in READS or name in SHAPED_BY_VALUES or is_masking or repeats_by_values:
            self._wait(f"{name} reads back")
        if is_made_there and name in ("tensor", "as_tensor"):
            self._wait(f"{name} copies and blocks")

    def _moved(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor):
            device = GPU if has_mark(args[0]) else CPU
        is_there = is_gpu(device) if device else has_mark(tensor)
        crosses = is_there != has_mark(tensor)
        if crosses and not (is_there and non_blocking and has_mark(tensor, "is_pinned")):
            self._wait("a copy blocks")
        result = tensor.to(dtype=dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        if is_there and result.dtype == torch.float64:
            raise DeviceFault("float64 was sent")
        return marked(result) if is_there else result

    def _wait(self, why):
        if not self.may_wait:
            raise DeviceFault(f"within a step, {why}")
