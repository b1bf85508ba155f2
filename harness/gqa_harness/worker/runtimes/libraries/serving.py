"""What the kernels of serving engines have in common."""

import torch


def mapped(block_table: torch.Tensor) -> torch.Tensor:
    """These libraries know no id of -1. As in vLLM, a page that is gone points to block 0."""
    return block_table.clamp(min=0)


def one_scale(scales: torch.Tensor) -> torch.Tensor:
    if (scales != scales.flatten()[0]).any():
        raise NotImplementedError("the library takes one scale for a whole tensor")
    return scales.flatten()[:1]
