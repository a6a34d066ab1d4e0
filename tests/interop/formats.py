"""The cases of formats.bats. Each runs in an empty folder: formats.py CASE [ARGUMENT]..."""

import argparse
import collections
import enum
import json
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

NUMPY_TYPES = "float64 float32 float16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool"
NARROW_FLOATS = "float16 bfloat16 float8_e4m3fn float8_e5m2"
HUGE = 2**30 + 2**20  # Elements of float32.


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def convert(*arguments):
    run("fl-model", "convert", "--no-sync", *arguments)


def save(tensors, path):
    if path.endswith("/"):
        Path(path).mkdir()
        size = sum(tensor.nbytes for tensor in tensors.values())
        huggingface_hub.save_torch_state_dict(tensors, path, max_shard_size=size // 3)
    elif path.endswith(".npz"):
        savez = np.savez_compressed if "compressed" in path else np.savez
        savez(path, **{name: tensor.numpy() for name, tensor in tensors.items()})
    elif path.endswith(".pt"):
        torch.save(tensors, path)
    else:
        save_file(tensors, path)


def load(path):
    if path.endswith("/"):
        shards = [load_file(shard) for shard in Path(path).glob("*.safetensors")]
        return {name: tensor for shard in shards for name, tensor in shard.items()}
    if path.endswith(".safetensors"):
        return load_file(path)
    assert zipfile.ZipFile(path).testzip() is None
    if path.endswith(".npz"):
        return {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    mapped = torch.load(path, weights_only=True, mmap=True)
    assert_same(mapped, torch.load(path, weights_only=True))
    return mapped


def bytes_of(tensor):
    plain = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    return plain.reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same(got, wanted):
    if isinstance(wanted, torch.Tensor):
        assert (type(got), got.dtype, got.shape) == (type(wanted), wanted.dtype, wanted.shape)
        assert bytes_of(got) == bytes_of(wanted), (got, wanted)
    elif isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), (got.keys(), wanted.keys())
        for key in wanted:
            assert_same(got[key], wanted[key])
    elif isinstance(wanted, list | tuple):
        assert type(got) is type(wanted)
        for a, b in zip(got, wanted, strict=True):
            assert_same(a, b)
    else:
        assert got == wanted, (got, wanted)


def every_type():
    for types, endings in (
        (NUMPY_TYPES, (".safetensors", ".pt", "/", ".npz", "compressed.npz")),
        (NARROW_FLOATS, (".safetensors", ".pt", "/")),
    ):
        tensors = {
            f"{name} é/{len(shape)}": (torch.rand(shape) * 100).to(getattr(torch, name))
            for name in types.split()
            for shape in ((), (7,), (0, 3), (2, 3, 5))
        }
        for theirs in endings:
            source = f"theirs{len(types)}{theirs}"
            save(tensors, source)
            for ours in endings:
                convert(source, f"ours{ours}")
                assert_same(load(f"ours{ours}"), tensors)


def opaque_types():
    codes = torch.randint(256, (3, 8), dtype=torch.uint8)
    names = ["complex64", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
    tensors = {name: codes.clone().view(getattr(torch, name)) for name in names}
    torch.save(tensors, "theirs.pt")
    convert("theirs.pt", "ours.pt")
    assert_same(load("ours.pt"), tensors)
    convert("theirs.pt", "ours.safetensors")
    save_file(tensors, "theirs.safetensors")
    run("fl-model", "diff", "ours.safetensors", "theirs.safetensors")
    save_file({"packed": codes.view(torch.float4_e2m1fn_x2)}, "theirs.safetensors")
    convert("theirs.safetensors", "ours.safetensors")
    assert torch.equal(load("ours.safetensors")["packed"].view(torch.uint8), codes)


def casts():
    tensors = {"w": torch.randn(100_000) * 50, "mask": torch.tensor([0, -torch.inf])}
    save_file(tensors, "wide.safetensors")
    for name in ["float64", "float16", "bfloat16", "float8_e5m2"]:
        convert("--cast", name, "wide.safetensors", "cast.pt")
        assert_same(load("cast.pt"), {k: v.to(getattr(torch, name)) for k, v in tensors.items()})


def narrow_floats():
    for name in NARROW_FLOATS.split():
        dtype = getattr(torch, name)
        codes = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
        values = torch.from_numpy(codes).view(dtype)
        torch.save(values, "codes.pt")
        printed = np.array(run("fl-model", "cat", "codes.pt").split(), dtype=np.float32)
        np.testing.assert_array_equal(printed, values.float().numpy())


def views():
    big = torch.randn(1500, 1100)
    tensors = {
        "whole": big,
        "tied": big,
        "transposed": big.T,
        "column": big[:, 7],
        "window": big[100:900:3, 5:1000:2].T,
        "diagonal": big.diagonal(),
        "overlapping": big[0].unfold(0, 50, 3),
        "expanded": big[3].expand(700, 1100),
        "channels_last": torch.randn(64, 48, 17, 19).half().to(memory_format=torch.channels_last),
    }
    for options in (
        {},
        {"pickle_protocol": 3},
        {"pickle_protocol": 5},
        {"_use_new_zipfile_serialization": False},
        {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
    ):
        torch.save(tensors, "views.pt", **options)
        convert("views.pt", "ours.pt")
        assert_same(load("ours.pt"), tensors)
    arrays = {
        code: np.asfortranarray(np.arange(6000).reshape(10, 20, 30).astype(f">{code}"))
        for code in ("f8", "f4", "f2", "i8", "u2")
    }
    np.savez_compressed("views.npz", **arrays)
    convert("views.npz", "ours.npz")
    for code, array in arrays.items():
        np.save("view.npy", array)
        convert("view.npy", "ours.npy")
        np.testing.assert_array_equal(np.load("ours.npy", mmap_mode="r"), array)
        np.testing.assert_array_equal(np.load("ours.npz")[code], array)


def training():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5])
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def step(parts):
    parts["model"](torch.randn(8, 3)).square().sum().backward()
    parts["optimizer"].step()
    parts["scheduler"].step()


def checkpoint():
    parts = training()
    step(parts)
    kept = {name: part.state_dict() for name, part in parts.items()} | {
        "parameters": list(parts["model"].parameters()),
        "losses": [0.5 / (i + 1) for i in range(5000)],
        "plain": (None, True, -(2**40), 2**100, "é" * 20, b"\0\xff", {1, 2}, 1j, (), [], {}),
        "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cpu")],
        "numpy": [np.float64(0.93), np.float32(0.5), np.int64(-3), np.bool_(True)],
    }
    for protocol in (2, 4):
        theirs = kept | {"args": argparse.Namespace(rate=0.1)}
        torch.save(theirs, "a.pt", pickle_protocol=protocol)
        run("fl-allreduce", "a.pt", "a.pt", "-o", "mean.pt")
        ours = load("mean.pt")
        assert_same(ours, kept | {"args": {"rate": 0.1}})
        assert list(ours["model"]) == list(kept["model"])
        assert ours["model"]._metadata == kept["model"]._metadata
        assert all(parameter.requires_grad for parameter in ours["parameters"])
    resumed = training()
    for name, part in resumed.items():
        part.load_state_dict(ours[name])
    step(resumed)


class Split(enum.Enum):
    TRAIN = "train"
    TEST = "test"


def odd_values():
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    pairs = [
        (argparse.Namespace(a=1, b=argparse.Namespace()), {"a": 1, "b": {}}),
        (SimpleNamespace(data=Path("/data/scans")), {"data": "/data/scans"}),
        ([Path(), PureWindowsPath("C:/a/b")], [".", "C:\\a\\b"]),
        ([b"", bytearray(b"\xff" * 40)], [b"", b"\xff" * 40]),
        ([matrix, matrix.T, matrix[:0]], [matrix.tolist(), matrix.T.tolist(), []]),
        (np.array(["benign", "é"]), ["benign", "é"]),
        (np.array([b"a", b"bc"]), [b"a", b"bc"]),
        (np.array(["a", None, 3], dtype=object), ["a", None, 3]),
        ([np.str_("cat"), np.uint64(2**64 - 1), np.array(7)], ["cat", 2**64 - 1, 7]),
        ({np.int64(3): 1, (1, "a"): 2, Path("p"): 3}, {3: 1, (1, "a"): 2, "p": 3}),
        ({Split.TRAIN: 1, Split.TEST: 2}, {"train": 1, "test": 2}),
        (collections.defaultdict(list), {}),
    ]
    keyed = {0.5: torch.ones(1), (1, 2): torch.ones(2), None: torch.ones(3)}
    for protocol in (2, 4, 5):
        torch.save([keyed] + [saved for saved, _ in pairs], "a.pt", pickle_protocol=protocol)
        run("fl-allreduce", "a.pt", "a.pt", "-o", "mean.pt")
        assert_same(load("mean.pt"), [keyed] + [plain for _, plain in pairs])


def modules():
    def build():
        model = torch.nn.ModuleDict(
            {
                "embed": torch.nn.Embedding(5, 4),
                "body": torch.nn.Sequential(torch.nn.LSTM(4, 4), torch.nn.BatchNorm1d(4)),
                "head": torch.nn.Linear(4, 5, bias=False),
            }
        )
        model.head.weight = model.embed.weight
        model.register_buffer("cache", torch.randn(2), persistent=False)
        return model

    a, b = build(), build()
    for options in ({}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}):
        torch.save({"epoch": 3, "model": a}, "a.pt", **options)
        torch.save({"epoch": 4, "model": b.state_dict()}, "b.pt")
        run("fl-allreduce", "a.pt", "b.pt", "-o", "mean.pt")
        ours = load("mean.pt")["model"]
        assert list(ours) == list(a.state_dict())
        assert ours["head.weight"].data_ptr() == ours["embed.weight"].data_ptr()
        for name, tensor in a.state_dict().items():
            assert torch.allclose(2 * ours[name], tensor + b.state_dict()[name])
        build().load_state_dict(ours)
    torch.save(torch.ao.quantization.quantize_dynamic(a), "quantised.pt")
    assert "quantised tensors" in refusal("quantised.pt")


def refusal(path):
    result = subprocess.run(["fl-model", "info", path], capture_output=True, text=True, check=False)
    assert result.returncode == 65, result
    return result.stderr


def refusals():
    arrays = np.array([np.zeros(2), np.zeros(3)], dtype=object)
    fields = np.zeros(3, dtype=[("x", "f4"), ("y", "i8")])
    np.save("objects.npy", arrays)
    np.save("fields.npy", fields)
    for path in ("objects.npy", "fields.npy"):
        advice = re.search(r" with (.*)", refusal(path))[1]
        exec(advice, {"np": np, "arrays": arrays, "a": fields, "path": "fixed.npz"})
        assert run("fl-model", "info", "fixed.npz").count("\n") >= 2
    for tensor, cause in (
        (torch.eye(3).to_sparse(), "sparse"),
        (torch.ones(2, dtype=torch.complex128), "ComplexDoubleStorage"),
        (torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8), "quantised"),
        (torch.ones(2)._neg_view(), "negated"),
    ):
        torch.save({"fine": torch.ones(1), "odd": tensor}, "odd.pt")
        assert re.search(f" odd .*{cause}", refusal("odd.pt")), refusal("odd.pt")


def text_and_raw():
    matrix = np.random.default_rng(1).normal(size=(300, 40)) * np.logspace(-300, 300, 40)
    for ending, delimiter in ((".txt", " "), (".csv", ","), (".tsv", "\t")):
        np.savetxt(f"theirs{ending}", matrix, delimiter=delimiter, header="a comment")
        convert(f"theirs{ending}", f"ours{ending}")
        np.testing.assert_array_equal(np.loadtxt(f"ours{ending}", delimiter=delimiter), matrix)
    matrix.tofile("theirs.raw")
    convert("--dtype", "float64", "theirs.raw", "ours.npy")
    np.testing.assert_array_equal(np.load("ours.npy"), matrix.ravel())
    convert("theirs.txt", "ours.raw")
    np.testing.assert_array_equal(np.fromfile("ours.raw"), matrix.ravel())


def many_arrays():
    np.savez("theirs.npz", *np.arange(66000))
    convert("theirs.npz", "ours.npz")
    ours = np.load("ours.npz")
    assert ours.files == np.load("theirs.npz").files
    assert all(ours[f"arr_{i}"] == i for i in range(0, 66000, 97))


def perturbed(tensors, rng):
    def noise(tensor):
        if tensor.is_floating_point():
            return torch.tensor(rng.normal(0, 0.01, tensor.shape), dtype=tensor.dtype)
        return int(rng.integers(1000))

    return {name: tensor + noise(tensor) for name, tensor in tensors.items()}


class Skeleton(torch.nn.Module):
    """A module with the names and shapes of a state dict, for load_state_dict to check."""

    def __init__(self, tensors):
        super().__init__()
        for first in dict.fromkeys(name.partition(".")[0] for name in tensors):
            if first in tensors:
                self.register_buffer(first, torch.zeros_like(tensors[first]))
                continue
            inner = {
                n.partition(".")[2]: t for n, t in tensors.items() if n.startswith(f"{first}.")
            }
            self.add_module(first, Skeleton(inner))


def resnet():
    hub = huggingface_hub.snapshot_download(
        "timm/resnet18.a1_in1k", allow_patterns=["model.safetensors", "config.json"]
    )
    base = load(f"{hub}/")
    assert base["bn1.num_batches_tracked"].dtype == torch.int64
    convert(hub, "copy/")
    assert_same(load("copy/"), base)
    assert Path("copy/config.json").read_text() == Path(hub, "config.json").read_text()

    rng = np.random.default_rng(1)
    weights = {"a/": 120, "b.safetensors": 30, "c.npz": 77, "d.pt": 500, "e.compressed.npz": 9}
    clients = [perturbed(base, rng) for _ in weights]
    for client, path in zip(clients, weights, strict=True):
        save(client, path)
    rules = {
        "mean": lambda rows: (
            sum(w * x for w, x in zip(weights.values(), rows, strict=True)) / sum(weights.values())
        ),
        "median": lambda rows: np.median(rows, axis=0),
    }
    for op, rule in rules.items():
        wanted = {}
        for name, tensor in base.items():
            exact = rule([client[name].numpy().astype(np.float64) for client in clients])
            rounded = exact if tensor.is_floating_point() else np.rint(exact)
            wanted[name] = torch.tensor(rounded).to(tensor.dtype)
        given = ["--weights", ",".join(map(str, weights.values()))] if op == "mean" else []
        for out in ("out.safetensors", "out.npz", "out.pt", "out/"):
            run("fl-allreduce", "--op", op, *given, *weights, "-o", out)
            assert_same(load(out), wanted)
        shards = {path.name for path in Path("a").iterdir()}
        assert {path.name for path in Path("out").iterdir()} == shards
        assert len(shards) > 3
        model = Skeleton(base)
        model.load_state_dict(load("out.pt"), strict=True)
        model = Skeleton(base)
        huggingface_hub.load_torch_model(model, "out", strict=True)
        assert_same(dict(model.state_dict()), wanted)


def save_huge(path):
    """A sparse file of zeros, but for 1 at each end of the large tensor and in one after it."""
    header = {
        "large": {"dtype": "F32", "shape": [HUGE], "data_offsets": [0, 4 * HUGE]},
        "next": {"dtype": "F32", "shape": [1], "data_offsets": [4 * HUGE, 4 * HUGE + 4]},
    }
    text = json.dumps(header).encode()
    with Path(path).open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + struct.pack("<f", 1))
        file.seek(4 * (HUGE - 2), 1)
        file.write(struct.pack("<2f", 1, 1))


def load_huge(path, wanted):
    if path.endswith(".safetensors"):
        file = safe_open(path, "pt")
        large, after = file.get_slice("large"), file.get_tensor("next")
    else:
        tensors = np.load(path) if path.endswith(".npz") else torch.load(path, mmap=True)
        large, after = tensors["large"], tensors["next"]
    ends = [*large[:2].tolist(), *large[HUGE - 2 :].tolist(), *after.tolist()]
    assert ends == [int(wanted), 0, 0, int(wanted), int(wanted)], ends


if __name__ == "__main__":
    torch.manual_seed(1)
    globals()[sys.argv[1]](*sys.argv[2:])
