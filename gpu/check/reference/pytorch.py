"""Prints, as JSON, PyTorch's times on the first visible GPU: for products of order argv[1], and for a copy in its memory."""

import json
import os
import statistics
import sys
import time

import torch

WARM_UP, SAMPLES = 5, 31
# A GPU slows down as it meets its power cap, so both sides first hold it at work for this many seconds, and then time as many.
HOLD = 0.2
BATCH = 10
COPY_BYTES = 1 << 30


def matrices(n, dtype):
    return (torch.empty(n, n, dtype=dtype, device="cuda").uniform_(-1, 1) for _ in range(3))


def one_by_one(work):
    """The time on the host's clock, with a wait after each."""
    seconds = []
    for _ in range(WARM_UP + SAMPLES):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[WARM_UP:])


def back_to_back(work):
    """The time on the GPU's clock, with many queued."""
    work()
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    seconds, began = [], time.perf_counter()
    while not seconds or time.perf_counter() - began < 2 * HOLD:
        held = time.perf_counter() - began >= HOLD
        start.record()
        for _ in range(BATCH):
            work()
        stop.record()
        stop.synchronize()
        if held:
            seconds.append(start.elapsed_time(stop) / 1e3 / BATCH)
    return statistics.median(seconds)


torch.backends.cuda.matmul.allow_tf32 = False
a, b, c = matrices(int(sys.argv[1]), torch.float32)
times = {"float32_seconds": one_by_one(lambda: torch.mm(a, b, out=c))}
a, b, c = matrices(int(sys.argv[1]), torch.bfloat16)
times["bf16_seconds"] = back_to_back(lambda: torch.mm(a, b, out=c))
a, c = (torch.randint(256, (COPY_BYTES,), dtype=torch.uint8, device="cuda") for _ in range(2))
times["memory_bytes_per_second"] = 2 * COPY_BYTES / back_to_back(lambda: c.copy_(a))

with open("/proc/self/maps") as maps:
    folders = [os.path.dirname(line.split(maxsplit=5)[5]) for line in maps if "/libcublas.so" in line]
print(json.dumps({"version": str(torch.__version__), "cublas_dir": folders[0] if folders else "", **times}))
