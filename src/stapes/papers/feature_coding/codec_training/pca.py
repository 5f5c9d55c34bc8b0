"""Principal components of feature maps, gathered batch by batch."""

import torch
from torch import Tensor
from torch.nn import functional

_LEAST_SHARE = 1e-6  # Of the largest variance: what a component with nothing in it is taken to have.


class Moments:
    def __init__(self) -> None:
        self._count = 0
        self._sum = self._products = torch.zeros((), dtype=torch.float64)

    def add(self, columns: Tensor) -> None:
        """`columns` is examples by values by positions."""
        rows = columns.transpose(1, 2).flatten(0, 1).double()
        self._count += len(rows)
        self._sum = self._sum + rows.sum(0)
        self._products = self._products + rows.T @ rows

    @property
    def mean(self) -> Tensor:
        return self._sum / self._count

    @property
    def covariance(self) -> Tensor:
        return self._products / self._count - torch.outer(self.mean, self.mean)

    def principal(self, count: int) -> tuple[Tensor, Tensor]:
        """The leading axes as rows, and their variances. Rows beyond the number of values are zero."""
        variances, axes = torch.linalg.eigh(self.covariance)
        missing = count - len(variances)  # Negative padding cuts.
        variances = functional.pad(variances.flip(0), (0, missing))
        axes = functional.pad(axes.flip(1), (0, missing)).T
        return axes, variances.clamp(min=_LEAST_SHARE * max(float(variances[0]), 1.0))
