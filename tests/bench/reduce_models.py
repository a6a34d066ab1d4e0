"""Usage: reduce_models.py COUNT MEGABYTES DTYPE EXTENSION

Write 0.EXTENSION, 1.EXTENSION and so on with the real libraries: one model, perturbed.
"""

import sys

import numpy as np
import torch
from safetensors.torch import save_file

LAYERS = 25


def save(model: dict[str, torch.Tensor], path: str) -> None:
    if path.endswith(".npz"):
        np.savez(path, **{name: tensor.numpy() for name, tensor in model.items()})
    elif path.endswith(".pt"):
        torch.save(model, path)
    else:
        save_file(model, path)


def main(count: int, megabytes: int, dtype: torch.dtype, extension: str) -> None:
    torch.manual_seed(0)
    columns = megabytes * 1000 // LAYERS // dtype.itemsize
    base = {}
    for layer in range(LAYERS):
        base[f"layer{layer}.weight"] = torch.randn(1000, columns - 1)
        base[f"layer{layer}.bias"] = torch.randn(1000)
    for client in range(count):
        step = 0.01 + 0.001 * ((client + 4) % count)
        model = {name: (t + step * torch.rand_like(t)).to(dtype) for name, t in base.items()}
        save(model, f"{client}.{extension}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), getattr(torch, sys.argv[3]), sys.argv[4])
