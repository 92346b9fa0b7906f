# SPDX-License-Identifier: MIT
"""Builds, mutates and drops objects of many sizes, on threads and across a fork."""

import os
import threading
import zlib

results: dict[int, int] = {}


def churn(seed: int) -> None:
    table: dict[str, list[bytes]] = {}
    grown = bytearray()
    state = seed
    for step in range(6000):
        state = (state * 1103515245 + 12345) % 2**31
        key = f"key{state % 701}"
        size = state % (100_000 if step % 100 == 0 else 300)
        table.setdefault(key, []).append(bytes([state % 251]) * size)
        if step % 7 == 0:
            grown += b"".join(table.pop(key))
    checksum = zlib.adler32(grown)
    for key in sorted(table):
        checksum = zlib.adler32(b"".join(table[key]), checksum)
    results[seed] = checksum


threads = [threading.Thread(target=churn, args=(seed,)) for seed in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if os.fork() == 0:
    churn(3)
else:
    os.wait()
print(sorted(results.items()), flush=True)
