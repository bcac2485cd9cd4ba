"""From gradients to new weights, and the running average of those."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..config.settings import TrainingSettings
from ..nets.network import Network

_MOMENTUM = 0.95
_ADAMW_STEP_SIZE = 0.2  # the root mean square of AdamW's steps; matching it lets both share a learning rate


class Optimisation:
    def __init__(self, network: Network, settings: TrainingSettings, *, bf16: bool) -> None:
        self._network, self._settings = network, settings
        self.averaged = network.copy() if settings.averaged_steps else network

        pairs = zip(self.averaged.state_dict().values(), network.state_dict().values(), strict=True)
        self._to_average = [pair for pair in pairs if pair[0].is_floating_point()]  # batch norm's statistics too

        matrices = _hidden_matrices(network) if settings.optimizer == "muon" else set()
        others = [parameter for parameter in network.parameters() if parameter not in matrices]
        decay, fused = 0 if matrices else settings.weight_decay, network.device.type != "mps" or None
        kind = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.AdamW
        self._optimizers: dict[str, torch.optim.Optimizer] = {
            "optimizer": kind(others, weight_decay=decay, fused=fused)
        }
        if matrices:
            in_order = [parameter for parameter in network.parameters() if parameter in matrices]
            self._optimizers["muon"] = Muon(in_order, settings.weight_decay, bf16=bf16)

    def apply_gradients(self, step: int, total_steps: int) -> None:
        if self._settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), self._settings.max_gradient_norm)
        for optimizer in self._optimizers.values():
            optimizer.param_groups[0]["lr"] = self._settings.learning_rate_at(step, total_steps)
            optimizer.step()
            optimizer.zero_grad()
        if self._settings.averaged_steps:
            self._average(max(1 / self._settings.averaged_steps, 9 / (step + 10)))  # early weights are soon forgotten

    def state(self) -> dict[str, Any]:
        state = {name: optimizer.state_dict()["state"] for name, optimizer in self._optimizers.items()}
        return state | ({"average": self.averaged.state_dict()} if self._settings.averaged_steps else {})

    def restore(self, state: dict[str, Any]) -> None:
        # How an optimiser computes depends on the device, so only what it has learned is taken over.
        for name, optimizer in self._optimizers.items():
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state[name]})
        if self._settings.averaged_steps:
            self.averaged.load_state_dict(state["average"])

    def _average(self, share: float) -> None:
        averages, latest = map(list, zip(*self._to_average, strict=True))
        torch._foreach_lerp_(averages, latest, share)


class Muon(torch.optim.Optimizer):
    """Momentum whose matrices are made orthogonal before each step (Jordan et al., 2024).

    torch has one from 2.9 on, but it refuses convolutions and always takes bf16, which many CPUs only emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, *, bf16: bool = False) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        alike: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)  # are orthogonalised together
        for weights in group["params"]:
            if weights.grad is not None:
                alike[tuple(sorted(weights.flatten(1).shape))].append(weights)
        for shape, matrices in alike.items():
            updates = torch.stack([_wide(self._look_ahead(weights)) for weights in matrices])
            for weights, direction in zip(matrices, orthogonalised(updates, self._dtype), strict=True):
                upright = direction if len(direction) == len(weights) else direction.T
                size = group["lr"] * _ADAMW_STEP_SIZE * max(shape) ** 0.5
                weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(upright.reshape(weights.shape), alpha=size)

    def _look_ahead(self, weights: Any) -> Tensor:
        """Return the Nesterov momentum update, as a matrix."""
        if "momentum" not in (state := self.state[weights]):
            state["momentum"] = torch.zeros_like(weights)
        return weights.grad.lerp(state["momentum"].lerp_(weights.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def orthogonalised(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Take five Newton-Schulz steps, which keep the singular vectors and bring the singular values near one.

    `matrices` is (count, rows, columns), with no more rows than columns. For wide ones it is less work to follow the
    small Gram matrix. That squares the rounding errors, so it needs float32, and is formed anew after two steps.
    """
    matrices = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)).to(dtype)
    for steps in (2, 3) if dtype == torch.float32 and matrices.shape[2] >= 2 * matrices.shape[1] else (1,) * 5:
        gram = matrices @ matrices.mT
        product = factor = _newton_schulz_factor(gram)
        for _ in range(steps - 1):
            factor = _newton_schulz_factor(gram := factor @ gram @ factor)
            product = factor @ product
        matrices = product @ matrices
    return matrices.float()


def _newton_schulz_factor(gram: Tensor) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal(dim1=1, dim2=2).add_(3.4445)
    return factor


def _hidden_matrices(network: Network) -> set[torch.Tensor]:
    """Return the matrices for Muon. Those with a row for each word are left out, as a step should touch few rows."""
    by_row = set(network.row_parameters())
    return {parameter for parameter in network.parameters() if parameter.ndim > 1 and parameter not in by_row}
