"""The CNN block: 3×3 convolution, batch norm, ReLU, 2×2 max-pooling."""

from torch import Tensor, nn
from torch.nn.functional import max_pool2d


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)  # batch norm would cancel a bias
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, images: Tensor) -> Tensor:
        # ReLU commutes with max-pooling, and has a quarter of the work after it.
        return max_pool2d(self.norm(self.convolution(images)), 2).relu()
