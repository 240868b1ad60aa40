"""Sleeps alone for 0.3 s, then has workers sleep for 0.6 and 0.2 s. Takes their count and kind."""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import perfkit


def task(seconds):
    with perfkit.region("task", "solve"):
        perfkit.count("tasks")
        time.sleep(seconds)


if __name__ == "__main__":
    count, kind = int(sys.argv[1]), sys.argv[2]
    with perfkit.region("prepare"):
        time.sleep(0.3)
    if kind == "executor":
        with ProcessPoolExecutor(count) as pool:
            list(pool.map(task, [0.6, 0.2]))
    elif kind == "xargs":
        subprocess.run(["xargs", "-n1", f"-P{count}", "sleep"], input=b"0.3 0.2 0.3", check=True)
    else:
        with multiprocessing.get_context(kind).Pool(count) as pool:
            pool.map(task, [0.6, 0.2], 1)
