"""Three of NVFlare's GrpcClient make every call to SERVER, and NumPy checks the replies."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from nvflare.app_opt.xgboost.histogram_based_v2.grpc_client import GrpcClient
from nvflare.app_opt.xgboost.histogram_based_v2.proto import federated_pb2 as pb2

SIZE = 3
FLOATS = {"HALF": "f2", "FLOAT": "f4", "DOUBLE": "f8", "LONG_DOUBLE": np.longdouble}
INTEGERS = {f"{u}INT{n}": f"{u.lower()}int{n}" for u in ("", "U") for n in (8, 16, 32, 64)}
OPERATIONS = {
    "MAX": np.maximum,
    "MIN": np.minimum,
    "SUM": np.add,
    "BITWISE_AND": np.bitwise_and,
    "BITWISE_OR": np.bitwise_or,
    "BITWISE_XOR": np.bitwise_xor,
}

clients = [GrpcClient(sys.argv[1]) for _ in range(SIZE)]
pool = ThreadPoolExecutor(SIZE)
random = np.random.default_rng(1)
numbers = itertools.count()


def call(method, payloads, *more):
    """The reply that all ranks got, or the error."""
    seq = next(numbers)

    def one(rank):
        try:
            send = getattr(clients[rank], f"send_{method}")
            return send(seq, rank, payloads[rank], *more).receive_buffer
        except grpc.RpcError as error:
            return error.code(), error.details()

    (reply,) = set(pool.map(one, range(SIZE)))
    return reply


def allreduce(rows, type_name, operation):
    enums = pb2.DataType.Value(type_name), pb2.ReduceOperation.Value(operation)
    return call("allreduce", [row.tobytes() for row in rows], *enums)


for client in clients:
    client.start()

checked = 0
for (name, dtype), (operation, ufunc) in itertools.product(
    (FLOATS | INTEGERS).items(), OPERATIONS.items()
):
    if name in FLOATS and operation.startswith("BITWISE"):
        code, text = allreduce(np.ones((SIZE, 4), dtype), name, operation)
        assert code == grpc.StatusCode.INVALID_ARGUMENT and name in text, text
        numbers = itertools.count()
        continue
    for count in (0, 1, 70001):
        if name in FLOATS:
            rows = random.normal(size=(SIZE, count)).astype(dtype) / 3
            wanted = ufunc.reduce(rows.astype(np.promote_types(dtype, "f8"))).astype(dtype)
        else:
            limits = np.iinfo(dtype)
            rows = random.integers(limits.min, limits.max, (SIZE, count), dtype, endpoint=True)
            wanted = ufunc.reduce(rows, dtype=dtype)
        got = np.frombuffer(allreduce(rows, name, operation), dtype)
        assert np.array_equal(got, wanted), (name, operation, count)
    checked += 1

for length in (0, 5, 5 << 20):
    parts = [random.bytes(length) for _ in range(SIZE)]
    assert call("allgather", parts) == b"".join(parts)
    parts[1] = b""
    assert call("allgatherv", parts) == b"".join(parts)
    for root in range(SIZE):
        assert call("broadcast", parts, root) == parts[root]

for client in clients:
    client.stop()
print(f"{checked} pairs of type and operation agree")
