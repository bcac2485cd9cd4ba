"""The Muon optimiser (Jordan et al., 2024): momentum whose matrices are made orthogonal before each step.

torch has one from 2.9 on, but it refuses convolutions and computes in bf16, which most CPUs only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ADAMW_STEP_SIZE = 0.2  # the root mean square of AdamW's steps; matching it lets both share a learning rate


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weights in group["params"]:
            if weights.grad is None:
                continue
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 1 - _MOMENTUM)
            direction = orthogonalised(weights.grad.lerp(momentum, _MOMENTUM).flatten(1))  # Nesterov's look ahead
            size = group["lr"] * _ADAMW_STEP_SIZE * max(direction.shape) ** 0.5
            weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction.reshape(weights.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which keep the singular vectors and bring the singular values near one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
