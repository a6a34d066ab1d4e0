#!/usr/bin/env python3
"""Usage: rank.py NUMBER...  Print the mean, over the group, of each number."""

import os
import shlex
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor


def mean(server: str, rank: str, size: str, payload: bytes) -> bytes:
    with ThreadPoolExecutor(1) as writer, socket.socket(socket.AF_UNIX) as link:
        link.connect(server)
        call = f"kind=allreduce wire=1 rank={rank} size={size} dtype=F64 length={len(payload)}\n"
        link.sendall(call.encode())
        reader, result = link.makefile("rb"), bytearray()
        for text in reader:
            line = dict(field.split("=", 1) for field in shlex.split(text.decode()))
            data = reader.read(int(line.get("bytes", 0)))
            if line["kind"] == "begin":
                result.clear()
                if line["send"] == "yes":  # On a thread, as the result comes back meanwhile.
                    head = f"kind=data attempt={line['attempt']} bytes={len(payload)}\n"
                    writer.submit(link.sendall, head.encode() + payload)
            elif line["kind"] == "data":
                result += data
            elif line["kind"] == "commit":
                return bytes(result)
            elif line["kind"] == "error":
                sys.exit(f"rank.py: {line['message']}")
    sys.exit("rank.py: the server has gone")


if __name__ == "__main__":
    form = f"<{len(sys.argv) - 1}d"
    place = os.environ.get("FL_SERVER", "./fl.sock"), os.environ["FL_RANK"], os.environ["FL_SIZE"]
    means = mean(*place, struct.pack(form, *map(float, sys.argv[1:])))
    print(*(f"{number:g}" for number in struct.unpack(form, means)))
