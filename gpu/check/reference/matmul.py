"""Prints, as JSON, PyTorch's time for one float32 product of order argv[1] on the first visible GPU."""

import json
import os
import statistics
import sys
import time

import torch

WARM_UP, SAMPLES = 5, 31

torch.backends.cuda.matmul.allow_tf32 = False
n = int(sys.argv[1])
a, b, c = (torch.empty(n, n, dtype=torch.float32, device="cuda").uniform_(-1, 1) for _ in range(3))
torch.cuda.synchronize()

seconds = []
for _ in range(WARM_UP + SAMPLES):
    start = time.perf_counter()
    torch.mm(a, b, out=c)
    torch.cuda.synchronize()
    seconds.append(time.perf_counter() - start)

with open("/proc/self/maps") as maps:
    folders = [os.path.dirname(line.split(maxsplit=5)[5]) for line in maps if "/libcublas.so" in line]
print(json.dumps({
    "version": str(torch.__version__),
    "seconds": statistics.median(seconds[WARM_UP:]),
    "cublas_dir": folders[0] if folders else "",
}))
