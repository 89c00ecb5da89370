"""Query the RAM and the CPU cores available for inference."""

import os

import psutil


def get_total_ram_mb() -> int:
    return int(psutil.virtual_memory().total) // 10**6


def get_core_count() -> int:
    """Return the number of physical cores that this process may use. Hyperthreads slow down inference."""
    usable_cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable_cpu_count, psutil.cpu_count(logical=False) or usable_cpu_count)
