#!/usr/bin/python3
"""Writes the page of conclusions from the studies' tables. It stops if the figures no longer bear one out."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas

ROOT = Path(__file__).resolve().parent.parent

JOBS = {"dense": "Llama 3 70B, 8K tokens", "moe": "DeepSeek-V3", "moe_overlapped": "DeepSeek-V3, `ep_overlap`",
        "long_context": "Llama 3 70B, 256K tokens"}
GAINS = ["gain_gpu", "gain_domain", "gain_nic", "gain_layout", "gain_memory"]
GB_IN_A_GIB = 2**30 / 1e9


def claim(holds: bool, conclusion: str) -> str:
    if not holds:
        sys.exit(f"the figures no longer show this; rewrite it in tools/conclusions.py: {conclusion}")
    return conclusion


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def layout(row: pandas.Series) -> str:
    parts = [f"{name} {row[name]:.0f}" for name in ["tp", "cp", "ep", "pp", "vpp"] if row.get(name, 1) > 1]
    return ", ".join([*parts, f"dp {row.dp:.0f}", *([f"zero {row.zero:.0f}"] if row.get("zero", 1) > 1 else [])])


def eight_vs_72(rows: pandas.DataFrame) -> str:
    small, large = (rows[rows.platform == name].set_index("id") for name in ["dgx-b200", "gb200-nvl72"])
    domain = large.gain_domain * large.gain_layout
    speeds = table(["Job", "DGX B200, tokens/s/GPU", "GB200 NVL72", "Speed-up", "Per owned GPU", "Break-even price",
                    "Beyond the error"],
                   ([JOBS[job], f"{small.tokens_per_s_per_gpu[job]:,.0f}", f"{row.tokens_per_s_per_gpu:,.0f}",
                     f"{row.speedup:.2f}", f"{row.speedup_owned:.2f}", f"{row.break_even_price_ratio:.2f}",
                     {0: "yes", 1: "no"}.get(row.within_error, "unknown")] for job, row in large.iterrows()))
    factors = table(["Job", "GPU", "Domain", "NIC", "Layout", "Memory", "Layout on DGX B200", "Layout on GB200 NVL72"],
                    ([JOBS[job], *(f"{row[gain]:.2f}" for gain in GAINS), layout(small.loc[job]), layout(row)]
                     for job, row in large.iterrows()))
    return f"""## 8 against 72

**{claim(domain.moe > domain.dense + 0.05, "The large domain pays for experts, and hardly for a dense model.")}**
The domain and the layout that it allows give DeepSeek-V3 {domain.moe:.2f} times the speed, dense Llama \
{domain.dense:.2f} times,
and Llama with a long context {domain.long_context:.2f} times. The rest of each speed-up is the faster GPU and its \
memory.
With the experts' traffic hidden behind compute on both systems, DeepSeek-V3's figure is {domain.moe_overlapped:.2f}.

{speeds}

{factors}

Each job has {rows.gpus[0]} GPUs and trains in 8 bits. The rows of DeepSeek-V3 use HybridEP and partial CUDA graphs.
The break-even price passes the speed-up per owned GPU where a slower layout that uses every GPU does more for each.
[eight_vs_72.csv](eight_vs_72.csv)"""


def domain_size(rows: pandas.DataFrame) -> str:
    speedups = rows.pivot(index="id", columns="domain_size", values="speedup")
    owned = rows.pivot(index="id", columns="domain_size", values="speedup_owned")
    grid = table(["Job", *(f"Domain of {size}" for size in speedups.columns)],
                 ([JOBS[job], *(f"{speedups[size][job]:.2f} ({owned[size][job]:.2f})" for size in speedups.columns)]
                  for job in rows.id.unique()))
    return f"""## Speed-up against domain size

**{claim(speedups[72].dense < 1.1, "A dense model of this size gains under 10% from any domain past 8.")}**
DeepSeek-V3 reaches {speedups[36].moe:.2f} with 36 GPUs in a domain, and {speedups[72].moe:.2f} with 72.

{grid}

Only the domain changes: all are GB200s with the same NICs. In brackets is the speed-up for each GPU owned, which is
lower where the fastest layout leaves some of each domain idle. [domain_size.csv](domain_size.csv)"""


def scaling(rows: pandas.DataFrame) -> str:
    rates = rows.pivot(index=["id", "platform"], columns="gpus", values="tokens_per_s_per_gpu")
    fewest, most = rates.columns[0], rates.columns[-1]
    kept = rates[most] / rates[fewest]
    grid = table(["Scaling", "System", *(f"{gpus:,} GPUs" for gpus in rates.columns)],
                 ([kind, platform, *(f"{rate:,.0f} ({rate / row[fewest]:.0%})" for rate in row)]
                  for (kind, platform), row in rates.iterrows()))
    return f"""## Scaling to {most:,} GPUs

**{claim(kept.weak.min() > max(0.85, kept.strong.max()), "Scaling is limited by the batch, not by the GPU count.")}**
From {fewest:,} to {most:,} GPUs with a fixed batch, a GPU keeps {kept.strong["dgx-b200"]:.0%} of its speed on
DGX B200 and {kept.strong["gb200-nvl72"]:.0%} on GB200 NVL72. With a batch that grows, it keeps
at least {kept.weak.min():.1%}.

{grid}

Tokens per second for each GPU used, for Llama 3 70B in FP8. Strong scaling has {rows.global_batch.max():,.0f} \
sequences of 8K tokens in a
step. Weak scaling has 8 for each GPU, which at the top is far more than training can use. No GPU is slow, and none
fails. [scaling.csv](scaling.csv)"""


def precision(rows: pandas.DataFrame) -> str:
    rates = rows.assign(precision=rows.precision.replace("fp16", "bf16")).pivot(
        index="platform", columns="precision", values="tokens_per_s_per_gpu")
    rates = rates.loc[rows.platform.unique(), ["fp32", "tf32", "bf16", "fp8", "mxfp8", "nvfp4"]]
    b200 = rates.loc["dgx-b200"]
    grid = table(["System", "FP32", "TF32", "16 bits", "FP8", "MXFP8", "NVFP4"],
                 ([platform, *("" if pandas.isna(rate) else f"{rate:,.0f} ({rate / row.bf16:.2f})" for rate in row)]
                  for platform, row in rates.iterrows()))
    short_of_peak = b200.bf16 < b200.fp8 < 2 * b200.bf16 and b200.fp8 < b200.nvfp4 < 2 * b200.fp8
    return f"""## The precision ladder

**{claim(short_of_peak, "Below 16 bits, each halving doubles the peak but not the speed.")}**
On a B200, FP8 gives {b200.fp8 / b200.bf16:.2f} times the speed of BF16 and NVFP4 {b200.nvfp4 / b200.bf16:.2f} times, \
since attention, norms and the output
head stay in 16 bits and quantising takes time. In 16 bits, a B200 trains {b200.bf16 / rates.bf16["dgx-1v"]:.0f} times \
as fast as a V100.

{grid}

Tokens per second for each GPU, for Llama 3 8B on one server of 8; in brackets, over 16 bits. Whether a model
converges in a precision is not simulated, and no published run checks FP32, TF32 or the V100.
[precision.csv](precision.csv)"""


def fit(rows: pandas.DataFrame) -> str:
    def cell(row: pandas.Series) -> str:
        return f"{'fits' if row.status == 'ok' else 'no'}, {row.pool_used_gib * GB_IN_A_GIB / 1000:.1f} TB"

    rows = rows.assign(case=[f"{row.model}, {row.id} in {row.precision}" for row in rows.itertuples()])
    rows.loc[rows.optimizer_precision == "bf16", "case"] += ", bf16 moments"
    systems = rows.drop_duplicates("platform")
    return table(["Job", *(f"{row.platform}, {row.pool_capacity_gib * GB_IN_A_GIB / 1000:.1f} TB"
                           for row in systems.itertuples())],
                 ([case, *(cell(row) for _, row in group.iterrows())] for case, group in rows.groupby("case")))


def trillion(rows: pandas.DataFrame) -> str:
    fits = rows.status == "ok"
    pooled, trains = rows.platform == "nvlink5-pool", rows.id == "training"
    in_pool = claim(not fits[pooled & (trains | (rows.precision == "bf16"))].any()
                    and fits[pooled & (rows.precision == "nvfp4") & (rows.model == "kimi-k2")].all(),
                    "In 1.4 TB it can be served only when quantised, and never trained.")
    too_wide = trains & (rows.platform == "gb200-nvl72") & (rows.optimizer_precision == "fp32")
    in_rack = claim(fits[~pooled & ~trains].all() and fits[trains & (rows.platform == "gb300-nvl72")].any()
                    and not fits[too_wide].any(),
                    "A real NVL72 serves it in any precision; training with FP32 moments needs more than a GB200 rack.")
    return f"""## A trillion parameters in one domain

**{in_pool}**
{in_rack}

{fit(rows)}

The models are Kimi K2, which has experts, and a dense GPT, on 72 GPUs with a batch of 72 sequences of 4K tokens. The
GPT keeps keys and values for every head, so in inference its cache outweighs its weights. A cell has
the memory that the fastest layout uses, or where none fits, one that comes close. A rack's capacity is less the
reserve. No measurement checks inference or the pool.
[trillion.csv](trillion.csv)"""


def pool(rows: pandas.DataFrame) -> str:
    few, many = rows.iloc[0], rows.iloc[1]
    grid = table(["GPUs", "HBM for each", "Step", "Tokens/s/GPU", "Layout", "Recomputation"],
                 ([f"{row.gpus}", f"{row.memory_limit_gib:.0f} GiB", f"{row.step_time_s:.1f} s",
                   f"{row.tokens_per_s_per_gpu:,.0f}", layout(row), row.recompute] for _, row in rows.iterrows()))
    return f"""## 8 and 72 GPUs in a pool of 1.4 TB

**{claim(many.gain_memory < 1, "With the pool capped, more GPUs each have less memory, and that slows each of them.")}**
72 GPUs finish a step of Llama 3 70B {few.step_time_s / many.step_time_s:.1f} times as fast as 8, not 9 times. Their \
smaller share of the pool
accounts for a factor of {many.gain_memory:.2f}.

{grid}

[pool.csv](pool.csv)"""


def page(folder: Path) -> str:
    studies = [eight_vs_72, domain_size, scaling, precision, trillion, pool]
    sections = "\n\n".join(study(pandas.read_csv(folder / f"{study.__name__}.csv")) for study in studies)
    return f"""<!-- Written by tools/conclusions.py; change that, and not this page. -->
# Results

Every figure here is simulated. Each job has the best layout that [a search](../docs/search.md) finds with 5% of HBM
kept in reserve. The jobs of the first three studies hold ZeRO 1, and some hold more of the layout;
tools/studies.py lists the commands. [Accuracy](../docs/accuracy.md) says how far the model is from measured runs,
which is more than many of the differences below; validation.csv and validation_summary.csv hold that comparison.

`tools/results.sh` regenerates this folder in a few minutes. A row of a study's table is a job:
`nvlsim sweep results/scaling.csv` runs that table again, with all the columns.

{sections}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "results", help="that holds the tables")
    parser.add_argument("-o", "--output", type=Path, help="the page (standard output)")
    arguments = parser.parse_args()
    text = page(arguments.folder)
    if arguments.output:
        arguments.output.write_text(text)
    else:
        sys.stdout.write(text)


if __name__ == "__main__":
    main()
