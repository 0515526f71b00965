#!/usr/bin/python3
"""Prints the CPU time and peak memory of nvlsim's benchmark cases beside their targets, as a Markdown table.

CPU time counts every process that a command starts. Peak memory is that of the largest one.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

LLAMA_70B = "--model llama3-70b --gpus 72 --tp 4 --pp 2 --vpp 5 --seq-len 8192 --global-batch 144 --precision fp8"
LLAMA_405B = "--model llama3.1-405b --platform dgx-h100 --tp 8 --pp 16 --vpp 8 --ignore-oom"
DEEPSEEK = ("--model deepseek-v3 --gpus 2048 --pp 4 --vpp 4 --ep 64 --global-batch 16384 --precision mxfp8 "
            "--dispatcher hybridep --recompute mla_up_proj --ignore-oom")
ALL_REDUCE = ', "Collective name": "allreduce", "In msg nelems": 4194304, "dtype": "BFloat16", "Group size": 8'
FIRST_COMPARISON = ("--model llama3-70b --platform dgx-b200,gb200-nvl72 --precision fp8 --seq-len 8192 "
                    "--hbm-reserve-pct 5")
SHORT_ENOUGH_TO_REPEAT_S = 3


@dataclass
class Usage:
    cpu_s: float
    peak_mb: float


@dataclass
class Row:
    case: str
    usage: Usage
    most_cpu_s: float | None = None
    most_mb: float | None = None
    baseline: Usage | None = None

    def markdown(self) -> str:
        limits = [(self.usage.cpu_s, self.most_cpu_s), (self.usage.peak_mb, self.most_mb)]
        missed = any(most is not None and used > most for used, most in limits)
        targets = [f"{most:.4g} {unit}" for (_, most), unit in zip(limits, ["s", "MB"]) if most is not None]
        baseline = f"{self.baseline.cpu_s:.2f} s, {self.baseline.peak_mb:.0f} MB" if self.baseline else ""
        target = ", ".join(targets) + (": **missed**" if missed else "")
        return f"| {self.case} | {self.usage.cpu_s:.2f} | {self.usage.peak_mb:.0f} | {target} | {baseline} |"


@dataclass
class Bench:
    program: Path
    scratch: Path
    trace_maker: Path

    def once(self, words: list[str], code: int) -> Usage:
        with tempfile.TemporaryFile() as messages:
            child = subprocess.Popen([str(self.program), *words], stdout=subprocess.DEVNULL, stderr=messages)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode != code:
                messages.seek(0)
                sys.exit(f"nvlsim {' '.join(words)} failed:\n{messages.read().decode()}")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)

    def measure(self, words: str, *paths: Path, code: int = 0) -> Usage:
        """The median of three runs by CPU time, or one run if that is long."""
        command = [*words.split(), *map(str, paths)]
        runs = [self.once(command, code)]
        if runs[0].cpu_s < SHORT_ENOUGH_TO_REPEAT_S:
            runs += [self.once(command, code), self.once(command, code)]
        return sorted(runs, key=lambda run: run.cpu_s)[len(runs) // 2]


def jobs(bench: Bench) -> Iterator[Row]:
    for name, platform, most_s in [("one GB200 NVL72", "gb200-nvl72", 0.2), ("nine DGX B200", "dgx-b200", 2)]:
        words = f"run {LLAMA_70B} --platform {platform}"
        yield Row(f"Llama 3 70B, {name}", bench.measure(words), most_s, 60, bench.measure(f"{words} --fold off"))
    large = f"run {LLAMA_405B} --gpus 16384 --global-batch 2048"
    yield Row("Llama 3.1 405B, 16,384 H100s", bench.measure(large), 0.5, 150)
    yield Row("the same with one slow GPU", bench.measure(f"{large} --slow-gpus 17@0.8"), 2, 500)
    yield Row("the same on 131,072 GPUs", bench.measure(f"run {LLAMA_405B} --gpus 131072 --global-batch 16384"), 2, 500)
    yield Row("DeepSeek-V3, 2,048 GB200s", bench.measure(f"run {DEEPSEEK}"), 1, 150)


def published(bench: Bench) -> Iterator[Row]:
    runs = ROOT / "workloads" / "published" / "runs.csv"
    yield Row("all the published runs, as a sweep", bench.measure("sweep --ignore-oom", runs), 60, 200)


def searches(bench: Bench) -> Iterator[Row]:
    yield Row("search: Llama 3 70B, 72 GB200s", bench.measure("search --model llama3-70b --gpus 72"), 10)
    yield Row("search: DeepSeek-V3, 1,024 GB200s", bench.measure("search --model deepseek-v3 --gpus 1024"), 60)
    yield Row("the README's `compare`", bench.measure(f"compare {FIRST_COMPARISON}"), 20)


def timeline(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch / "out"
    usage = bench.measure(f"run {LLAMA_70B} --ranks all -o", folder)
    with open(folder / "timeline.csv") as file:
        millions = (sum(1 for _ in file) - 1) / 1e6
    yield Row(f"Llama 3 70B with `-o --ranks all`: {millions:.2f} million rows", usage, millions, 150)


def growth(bench: Bench) -> Iterator[Row]:
    """Ten times the work may cost twelve times the time, and a quarter more memory."""
    job = f"{LLAMA_70B} --ignore-oom"
    for what, small, large in [
        ("microbatches", f"run {job} --global-batch 1440", f"run {job} --global-batch 14400"),
        ("layers", f"run {job} --global-batch 1440", f"run {job} --global-batch 1440 --layers 800"),
        ("sweep rows", f"sweep {job} --nvlink-gb-s 901:920", f"sweep {job} --nvlink-gb-s 901:1100"),
    ]:
        before = bench.measure(small)
        name = f"ten times the {what} (from {before.cpu_s:.2f} s, {before.peak_mb:.0f} MB)"
        yield Row(name, bench.measure(large), 12 * before.cpu_s, 1.25 * before.peak_mb)


def replay(bench: Bench) -> Iterator[Row]:
    """The targets are a thirtieth of ASTRA-sim 2's CPU time on these traces, and a fifth of its memory."""
    if not bench.trace_maker.is_file():
        print(f"The Chakra cases are skipped: {bench.trace_maker} is absent; see --trace-maker", file=sys.stderr)
        return
    for name, shape, astra in [("72 GPUs, 558,792 nodes", "8 1 9 8", Usage(23, 694)),
                               ("1,024 GPUs, 1,022,976 nodes", "8 8 16 8", Usage(72, 1631))]:
        folder = bench.scratch / shape.replace(" ", "-")
        subprocess.run([sys.executable, str(bench.trace_maker), str(folder), *shape.split()], check=True)
        yield Row(f"Chakra replay, {name}", bench.measure("replay", folder), astra.cpu_s / 30, astra.peak_mb / 5)


def write_profile(path: Path, size_bytes: float) -> int:
    """Only what a replay must keep: kernels, nearly all of different durations, and their launches."""
    lengths = random.Random(0)
    now_us, count = 1000.0, 0
    with open(path, "w") as file:
        written = file.write('{"distributedInfo": {"rank": 0, "world_size": 8}, "traceEvents": [\n')
        while written < size_bytes:
            count += 1
            duration_us = lengths.uniform(5, 500)
            kernel = f"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_variant{count % 50}"
            name, stream, more = (kernel, 7, "") if count % 20 else ("ncclDevKernel_AllReduce_RING_LL", 20, ALL_REDUCE)
            written += file.write(
                f'{{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, '
                f'"ts": {now_us - 300:.3f}, "dur": 4.2, "args": {{"cbid": 211, "correlation": {count}}}}},\n'
                f'{{"ph": "X", "cat": "kernel", "name": "{name}", "pid": 0, "tid": {stream}, "ts": {now_us:.3f}, '
                f'"dur": {duration_us:.3f}, "args": {{"queued": 0, "device": 0, "context": 1, "stream": {stream}, '
                f'"correlation": {count}, "registers per thread": 168, "shared memory": 231424, '
                f'"grid": [132, 1, 1], "block": [384, 1, 1]{more}}}}},\n')
            now_us += duration_us + lengths.uniform(1, 2)
        file.write("{}]}\n")
    return count


def profile(bench: Bench) -> Iterator[Row]:
    path = bench.scratch / "rank-0.json"
    kernels = write_profile(path, 1e9)
    usage = bench.measure("replay", path)
    yield Row(f"replay of a 1 GB profiler trace, {kernels:,} kernels", usage, most_mb=path.stat().st_size / 1e6)


def refusals(bench: Bench) -> Iterator[Row]:
    """Each file is close to the limit on size, and its fault is in its header or at its very end."""
    path = bench.scratch / "large.csv"
    header, row = "model,gpus,notes\n", "llama3-8b,8," + "x" * 238 + "\n"
    for case, command, encoding, parts in [
        ("a wrong table, by `validate`", "validate", "utf-8", [(header, 1), (row, 10**6)]),
        ("a line too many", "sweep", "utf-8", [(header, 1), (row, 10**6 + 1)]),
        ("the same in UTF-16", "sweep", "utf-16", [(header, 1), (row[:124] + "\n", 10**6 + 1)]),
        ("an unclosed quote", "sweep", "utf-8", [(header, 1), (row, 990000), ('"', 1), (row, 9000)]),
    ]:
        with open(path, "w", encoding=encoding) as file:
            for text, count in parts:
                file.writelines(itertools.repeat(text, count))
        yield Row(f"refusal of 250 MB: {case}", bench.measure(command, path, code=2), 1, 100)
    yield Row("refusal of an endless pipe", bench.measure("sweep /dev/zero", code=2), 1, 100)


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    group.__name__: group for group in [jobs, published, searches, timeline, growth, replay, profile, refusals]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (all)")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "nvlsim")
    parser.add_argument("--trace-maker", type=Path, default=ROOT.parent / "shared" / "tools" / "make_chakra_llm.py",
                        help="the script that writes the large Chakra traces")
    arguments = parser.parse_args()
    for name in arguments.groups:
        if name not in GROUPS:
            parser.error(f"unknown group {name}; choose from {', '.join(GROUPS)}")
    print("| Case | CPU s | Peak MB | Target | With `--fold off` |\n|---|---:|---:|---|---|")
    for name in arguments.groups or GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            for row in GROUPS[name](Bench(arguments.program, Path(scratch), arguments.trace_maker)):
                print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
