#!/usr/bin/env python3
"""Print FedScale's device capacities and availability traces as records for fl-register."""

import argparse
import pickle
import signal
import sys
from collections.abc import Iterator
from typing import Any

# A pickle can run any function that it names. These only build dictionaries and numbers.
HARMLESS = {
    "builtins": {"dict", "list"},
    "collections": {"OrderedDict", "defaultdict"},
    "_codecs": {"encode"},
    "numpy": {"dtype", "ndarray"},
    "numpy.core.multiarray": {"scalar", "_reconstruct"},
    "numpy._core.multiarray": {"scalar", "_reconstruct"},
    "numpy.core.numeric": {"_frombuffer"},
    "numpy._core.numeric": {"_frombuffer"},
}

Table = dict[Any, dict[str, Any]]


class DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in HARMLESS.get(module, ()):
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def load(path: str, keys: set[str]) -> Table:
    try:
        with open(path, "rb") as file:
            table = DataUnpickler(file).load()
    except (OSError, EOFError, ImportError, ValueError, pickle.UnpicklingError) as error:
        sys.exit(f"{path}: {error}")
    if not isinstance(table, dict) or not table:
        sys.exit(f"{path}: not a dictionary of clients")
    for client, row in table.items():
        if not isinstance(row, dict) or not keys <= row.keys():
            sys.exit(f"{path}: client {client} needs {', '.join(sorted(keys))}")
    return table


def number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def availability(trace: dict[str, Any]) -> str:
    period = trace["finish_time"]
    ends = [*trace["inactive"], period]  # A device may still be on when its trace ends.
    spans = [f"{number(a)}-{number(z)}" for a, z in zip(trace["active"], ends, strict=False)]
    return f"available={','.join(spans) or 'never'} period={number(period)}"


def records(capacities: Table, traces: Table) -> Iterator[str]:
    fields = [availability(trace) for trace in traces.values()]
    for client, device in capacities.items():
        compute, bandwidth = number(device["computation"]), number(device["communication"])
        record = f"id={int(client)} compute={compute} bandwidth={bandwidth}"
        # There are fewer traces than devices, and FedScale hands them out in turn.
        yield f"{record} {fields[int(client) % len(fields)]}" if fields else record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capacity", help="client_device_capacity")
    parser.add_argument("trace", nargs="?", help="client_behave_trace (default: always online)")
    args = parser.parse_args()
    capacities = load(args.capacity, {"computation", "communication"})
    traces = load(args.trace, {"active", "inactive", "finish_time"}) if args.trace else {}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for record in records(capacities, traces):
        print(record)


if __name__ == "__main__":
    main()
