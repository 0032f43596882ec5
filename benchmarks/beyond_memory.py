"""Certify a soft margin on a data set that exceeds the Dask workers' memory.

    python benchmarks/beyond_memory.py                    # 20 million × 50, which is 8 GB
    python benchmarks/beyond_memory.py --rows 2_000_000

The data are written to a temporary directory, which is deleted afterwards, and are read from disk
on every pass. The client runs in its own process, so that its memory and network traffic are
measured separately from the scheduler's. Requires Linux or macOS.
"""

import argparse
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from distributed.comm import tcp
from distributed.utils import nbytes

import cvxsvm as svm

GB = 1e9
PARTITION_BYTES = 40_000_000


def write_partitions(directory: Path, row_count: int, feature_count: int) -> list[int]:
    """Write two overlapping Gaussian classes in partitions, and return the partition lengths."""
    rng = np.random.default_rng(0)
    class_mean = rng.normal(size=feature_count) / np.sqrt(feature_count)
    y = 2 * rng.integers(2, size=row_count, dtype=np.int8) - 1
    np.save(directory / "y.npy", y)
    partitions = np.array_split(y, -(-8 * row_count * feature_count // PARTITION_BYTES))
    for k, labels in enumerate(partitions):
        X = rng.normal(size=(len(labels), feature_count)) + np.outer(labels, class_mean)
        np.save(directory / f"X{k}.npy", X)
    return [len(labels) for labels in partitions]


def read_partition(directory: Path, index: int) -> np.ndarray:
    """Load a partition, and append one byte to a log from which the passes are counted."""
    with open(directory / "reads", "ab") as read_log:
        read_log.write(b".")
    return np.load(directory / f"X{index}.npy")


def get_peak_memory() -> int:
    """Return the peak resident set size of this process, in bytes."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def count_traffic() -> Counter[str]:
    """Patch Dask's TCP layer, and return a counter of the bytes that this process transfers."""
    traffic: Counter[str] = Counter()
    encode, decode = tcp.to_frames, tcp.from_frames

    async def encode_frames(*arguments, **keywords):
        frames = await encode(*arguments, **keywords)
        traffic["sent"] += sum(map(nbytes, frames))
        return frames

    async def decode_frames(frames, *arguments, **keywords):
        traffic["received"] += sum(map(nbytes, frames))
        return await decode(frames, *arguments, **keywords)

    tcp.to_frames, tcp.from_frames = encode_frames, decode_frames
    return traffic


def run_client(
    address: str, directory: Path, lengths: list[int], feature_count: int, C: float
) -> dict:
    """Solve on the cluster at ``address``, and return the client's time, memory and traffic."""
    traffic = count_traffic()
    with Client(address):
        X = da.concatenate(
            [
                da.from_delayed(
                    dask.delayed(read_partition)(directory, k), (n, feature_count), float
                )
                for k, n in enumerate(lengths)
            ]
        )
        baseline, start = get_peak_memory(), time.perf_counter()
        solution = svm.SoftMargin(X, np.load(directory / "y.npy"), C).solve(progress=True)
        seconds = time.perf_counter() - start
    return {
        "summary": "\n".join(map(str, [solution, *solution.steps])),
        "seconds": seconds,
        "baseline": baseline,
        "peak": get_peak_memory(),
        **traffic,
    }


def run_benchmark(directory: Path, options: argparse.Namespace) -> None:
    row_count, feature_count = options.rows, options.features
    lengths = write_partitions(directory, row_count, feature_count)
    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        memory_limit=options.memory,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=directory,
    )
    with cluster, Client(cluster) as monitor:
        initial_workers = set(monitor.nthreads())
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            arguments = cluster.scheduler_address, directory, lengths, feature_count, options.C
            client = pool.submit(run_client, *arguments).result()
        worker_peaks = monitor.run(get_peak_memory)

    pass_count = (directory / "reads").stat().st_size / len(lengths)
    data_bytes = 8 * row_count * feature_count
    print(client["summary"], end="\n\n")
    print(f"data            {row_count:,} × {feature_count}, {data_bytes / GB:.2f} GB")
    print(f"partitions      {len(lengths)}")
    print(f"workers         {options.workers}, of {options.memory} each")
    print(f"workers lost    {len(initial_workers - set(worker_peaks))}")
    print(f"passes          {pass_count:.1f}")
    print(f"wall time       {client['seconds']:.1f} s")
    print(f"worker peak     {max(worker_peaks.values()) / GB:.2f} GB")
    print(f"scheduler peak  {get_peak_memory() / GB:.2f} GB")
    print(f"client peak     {client['peak'] / GB:.2f} GB\n")
    print(f"{'':16}{'GB':>8}{'bytes per row':>14}{'GB at 1e9 rows, extrapolated':>32}")
    for name, byte_count in {
        "read from disk": pass_count * data_bytes,
        "to the client": client["received"],
        "from the client": client["sent"],
        "client memory": client["peak"] - client["baseline"],
    }.items():
        per_row = byte_count / row_count
        print(f"{name:16}{byte_count / GB:8.2f}{per_row:14,.0f}{per_row * 1e9 / GB:32,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="2GB", help="memory limit per worker")
    parser.add_argument("-C", type=float, default=1.0)
    parser.add_argument("--directory", default=tempfile.gettempdir(), help="parent of the data")
    options = parser.parse_args()
    required_bytes = 8.8 * options.rows * options.features
    if required_bytes > (free_bytes := shutil.disk_usage(options.directory).free):
        parser.error(
            f"the data require {required_bytes / GB:.1f} GB, but {options.directory} has "
            f"{free_bytes / GB:.1f} GB free. Reduce --rows or change --directory."
        )
    with tempfile.TemporaryDirectory(prefix="cvxsvm-", dir=options.directory) as directory:
        run_benchmark(Path(directory), options)


if __name__ == "__main__":
    main()
