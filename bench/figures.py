"""How benchmarks take and print their figures."""

import re
from math import ceil
from pathlib import Path

import psutil


def percentile(delays_s: list[float], share: float) -> float:
    return sorted(delays_s)[ceil(share * len(delays_s)) - 1]


def percentiles(delays_s: list[float]) -> str:
    ranks = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "most": 1}
    shown = (f"{name} {percentile(delays_s, share) * 1000:,.0f} ms" for name, share in ranks.items())
    return f"{', '.join(shown)} (of {len(delays_s)})"


def cpu_s(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def memory_mb(process: psutil.Process) -> int:
    return int(process.memory_info().rss >> 20)


def peak_memory_mb(process: psutil.Process) -> int:
    """The kernel's own high-water mark, which no sampling can miss."""
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kilobytes) >> 10
