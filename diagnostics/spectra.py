"""Singular values, and the ranks that summarise them."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor


def effective_rank(matrix: Tensor | ArrayLike) -> Tensor:
    """exp(−Σ p ln p) with p = σ / Σσ, for (..., M, N) matrices. Returns (...).

    A zero matrix gives 0, and one that holds a NaN or an infinity gives NaN.
    """
    matrix = torch.as_tensor(matrix)
    if matrix.ndim < 2:
        raise ValueError(f"effective_rank needs matrices of shape (..., M, N), got {tuple(matrix.shape)}.")
    finite = matrix.isfinite().flatten(-2).all(-1)
    values = torch.linalg.svdvals(matrix.double().nan_to_num(0.0, 0.0, 0.0))
    rank = entropy_rank(values).masked_fill(~finite, torch.nan)
    return rank.to(torch.promote_types(matrix.dtype, torch.float32))


def singular_values(matrix: Tensor) -> Tensor:
    """Singular values of (..., M, N) matrices, largest first, in float64. NaN for a matrix that is not finite.

    They come from the smaller Gram matrix, several times faster than an SVD. That halves the digits, so it is formed
    in float64: the error, 1e-8 of the largest value, stays below the rounding of a float32 input.
    """
    matrix = matrix.double()
    gram = matrix @ matrix.mT if matrix.shape[-2] <= matrix.shape[-1] else matrix.mT @ matrix
    finite = gram.diagonal(dim1=-2, dim2=-1).sum(-1, keepdim=True).isfinite()
    values = torch.linalg.eigvalsh(gram.nan_to_num_(0.0, 0.0, 0.0))
    return values.clamp_(min=0).sqrt_().flip(-1).masked_fill_(~finite, torch.nan)


def entropy_rank(values: Tensor) -> Tensor:
    """Effective rank from (..., K) singular values."""
    total = values.sum(-1, keepdim=True)
    share = values / total
    return torch.special.entr(share).sum(-1).exp().masked_fill(total[..., 0] == 0, 0.0)


def gram_rank(matrix: Tensor) -> Tensor:
    """`effective_rank` by the fast route of `singular_values`."""
    return entropy_rank(singular_values(matrix))


def threshold_rank(values: Tensor, share: float = 0.99) -> float:
    """How many of the (K,) descending values it takes to reach `share` of their sum."""
    total = float(values.sum())
    return float((values.cumsum(0) < share * total).sum()) + 1 if total > 0 else total
