"""Usage: reduce_peers.py numpy|flower RULE OUT [IN...]

Reduce safetensors files as a user of NumPy or of Flower would. Input i has the weight 100 + i.
With no inputs it only starts, so that the time of its imports can be taken off.
"""

import sys
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

Model = dict[str, Any]


def with_numpy(paths: list[str]) -> Model:
    """One model at a time, in place and in float32: the quickest plain way."""
    weights = [100 + i for i in range(len(paths))]
    mean: Model = {}
    for path, weight in zip(paths, weights, strict=True):
        for name, tensor in load_file(path).items():
            tensor *= np.float32(weight / sum(weights))
            if name in mean:
                mean[name] += tensor
            else:
                mean[name] = tensor
    return mean


def with_flower(rule: str, paths: list[str]) -> Model:
    from flwr.server.strategy import aggregate

    if not paths:
        return {}
    models = [load_file(path) for path in paths]
    names = list(models[0])
    results = [([model[name] for name in names], 100 + i) for i, model in enumerate(models)]
    rules: dict[str, Any] = {
        "mean": aggregate.aggregate,
        "median": aggregate.aggregate_median,
        "trimmed": lambda results: aggregate.aggregate_trimmed_avg(results, 0.2),
        "krum": lambda results: aggregate.aggregate_krum(results, 1, 0),
        "bulyan": lambda results: aggregate.aggregate_bulyan(
            results, 1, aggregate.aggregate_krum, to_keep=0
        ),
    }
    return dict(zip(names, rules[rule](results), strict=True))


if __name__ == "__main__":
    peer, rule, out, *paths = sys.argv[1:]
    save_file(with_numpy(paths) if peer == "numpy" else with_flower(rule, paths), out)
