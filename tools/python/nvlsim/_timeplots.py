"""The plots of one run over time."""

from __future__ import annotations

from typing import Iterable

import pandas
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from . import _style as style
from ._commands import Path
from ._folder import read

PHASES = {"forward": style.BLUE, "backward": style.ORANGE, "recompute": style.PINK, "optimizer": style.GREEN,
          "prefill": style.BLUE, "decode": style.ORANGE, "compute": style.BLUE}
TRANSFERS = {"collective": style.PLUM, "send": style.RED, "memory transfer": style.BROWN}
SHADES = [0, 0.36, 0.18, 0.54]
CATEGORIES = {"weights": ("weights", style.BLUE), "gradients": ("gradients", style.SKY),
              "optimizer": ("optimizer state", style.GREEN), "activations": ("activations", style.ORANGE),
              "kv_cache": ("KV cache", style.PINK), "workspace": ("workspace", style.GREY),
              "pool": ("borrowed from the pool", "#a995c9"), "host": ("in host memory", style.BROWN)}
MOST_RANKS = 64


def _blocks(rows: pandas.DataFrame, keys: list[str], pixel_s: float) -> pandas.DataFrame:
    """Joins neighbours that agree in `keys` and that no pixel's gap divides."""
    rows = rows.sort_values("start_s", kind="stable")
    gap = rows["start_s"] - rows["end_s"].cummax().shift() >= pixel_s
    block = (gap | rows[keys].ne(rows[keys].shift()).any(axis=1)).cumsum()
    joined = {"start_s": "min", "end_s": "max", "busy_s": "sum", "redone_s": "sum", **dict.fromkeys(keys, "first")}
    return rows.assign(block=block).groupby("block").agg(joined)


def _draw_kernels(ax: Axes, rows: pandas.DataFrame, y: int, unit_s: float, pixel_s: float, numbered: bool) -> None:
    """A block hides gaps too short to see, so it is only as tall as the share of it that is busy."""
    blocks = _blocks(rows, ["legend", "microbatch"], pixel_s)
    # Recomputation alternates with the backward pass. Where it is too short to see, it is a band under that.
    redone = blocks["legend"].eq("recompute")
    banded = (redone & (blocks["end_s"] - blocks["start_s"] < 4 * pixel_s)).sum() > redone.sum() / 2
    if banded:
        blocks = _blocks(rows.assign(legend=rows["legend"].replace("recompute", "backward")), ["legend", "microbatch"],
                         pixel_s)
    floor, height = y + 0.28, 0.7
    boxes, colours = [], []
    for block in blocks[blocks["busy_s"] > 0].itertuples():
        start, end, length_s = block.start_s / unit_s, block.end_s / unit_s, block.end_s - block.start_s
        scale = height / max(length_s, block.busy_s)  # a trace's streams of kernels may overlap
        top, middle = floor - scale * block.busy_s, floor - scale * block.redone_s * banded
        colour = style.lighter(PHASES[block.legend], SHADES[max(0, block.microbatch) % len(SHADES)])
        for low, high, fill in [(middle, top, colour), (floor, middle, style.lighter(PHASES["recompute"], 0))]:
            if high < low:
                boxes.append([(start, low), (end, low), (end, high), (start, high)])
                colours.append(fill)
        label = str(block.microbatch)
        if numbered and block.microbatch >= 0 and length_s > pixel_s * (7 * len(label) + 2) and middle - top > 0.3:
            ax.text((start + end) / 2, (top + middle) / 2 + 0.02, label, ha="center", va="center", fontsize=7,
                    color=style.ink_on(colour), clip_on=True)
    ax.add_collection(PolyCollection(boxes, facecolors=colours, snap=False))


def _draw_transfers(ax: Axes, rows: pandas.DataFrame, y: int, unit_s: float, pixel_s: float) -> None:
    for (legend, _), part in rows.groupby(["legend", "stream"]):
        blocks = _blocks(part, ["legend"], pixel_s)
        lengths = (blocks["end_s"] - blocks["start_s"]).clip(lower=pixel_s / 2)
        colours = [(*style.lighter(TRANSFERS[legend], 0), 1 if legend == "send" else min(1, 0.3 + 0.7 * busy))
                   for busy in blocks["busy_s"] / lengths]
        ax.broken_barh(list(zip(blocks["start_s"] / unit_s, lengths / unit_s)), (y + 0.31, 0.13), facecolors=colours,
                       snap=False)


def timeline(folder: Path, *, ranks: Iterable[int] | None = None, start_s: float = 0, end_s: float | None = None,
             ax: Axes | None = None) -> Axes:
    """A row for each rank: its kernels, by phase and numbered by microbatch, and its transfers in a strip below."""
    rows = read(folder, "timeline")
    stages = read(folder, "ranks").set_index("rank")["pp_rank"].fillna(0)
    written = sorted(rows["rank"].unique(), key=lambda rank: (stages[rank], rank))
    shown = written if ranks is None else list(ranks)
    if not shown or not set(shown) <= set(written):
        raise ValueError(f"choose ranks among the timeline's: {', '.join(map(str, written))}")
    if ranks is None and len(shown) > MOST_RANKS:
        raise ValueError(f"the timeline has {len(shown)} ranks, too many for a plot; choose some with ranks=")
    end_s = rows["end_s"].max() if end_s is None else end_s
    if not end_s > start_s:
        raise ValueError("end_s must be later than start_s")
    rows = rows[rows["rank"].isin(shown) & (rows["end_s"] > start_s) & (rows["start_s"] < end_s)
                & (rows["collective"] != "receive")]
    transfers = rows["kind"].map({"collective": "collective", "p2p": "send", "memory": "memory transfer"})
    rows = rows.assign(legend=transfers.fillna(rows["phase"]).fillna("compute"),
                       microbatch=rows["microbatch"].fillna(-1).astype(int),
                       start_s=rows["start_s"].clip(lower=start_s), end_s=rows["end_s"].clip(upper=end_s))
    rows["busy_s"] = rows["end_s"] - rows["start_s"]
    rows["redone_s"] = rows["busy_s"].where(rows["legend"] == "recompute", 0)

    ax = style.axes_for(ax, 11, 1.1 + len(shown) * (0.42 if len(shown) <= 8 else 0.28), "x")
    inches = ax.get_position().transformed(ax.figure.transFigure - ax.figure.dpi_scale_trans)
    pixel_s = (end_s - start_s) / (110 * inches.width)
    unit_s, unit = style.time_unit(end_s)
    for y, rank in enumerate(shown):
        own = rows[rows["rank"] == rank]
        _draw_kernels(ax, own[own["kind"] == "compute"], y, unit_s, pixel_s, inches.height / len(shown) > 0.16)
        _draw_transfers(ax, own[own["kind"] != "compute"], y, unit_s, pixel_s)
    names = [f"stage {stages[rank]}, rank {rank}" if stages.any() else f"rank {rank}" for rank in shown]
    ax.set_yticks(range(len(shown)), names)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(start_s / unit_s, end_s / unit_s), ylim=(len(shown) - 0.45, -0.55), xlabel=f"Time ({unit})")
    used = set(rows["legend"])
    handles = [Patch(color=colour, label=name) for name, colour in {**PHASES, **TRANSFERS}.items() if name in used]
    if rows["microbatch"].max() > 0:
        handles.append(Patch(color="none", label="shades and numbers are microbatches"))
    ax.legend(handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncol=max(1, len(handles)), frameon=False,
              fontsize="small", handlelength=1, handletextpad=0.4, columnspacing=1, borderaxespad=0.1, borderpad=0.1)
    return ax


def memory(folder: Path, *, rank: int | None = None, ax: Axes | None = None) -> Axes:
    """A rank's memory by category, by default the fullest rank's, against the limit."""
    rows = read(folder, "memory")
    summary = read(folder, "summary").iloc[0]
    own = rows[rows["location"] == "hbm"]
    if own.empty:
        raise ValueError("this run has no record of memory")
    rank = own["rank"][own["total_bytes"].idxmax()] if rank is None else rank
    if rank not in set(rows["rank"]):
        raise ValueError(f"choose a rank among the timeline's: {', '.join(map(str, rows['rank'].unique()))}")
    rows = rows[rows["rank"] == rank]
    series = rows["category"].where(rows["location"] == "hbm", rows["location"])
    used = [name for name in CATEGORIES if name in set(series)]
    sizes = [(rows["change_bytes"].where(series == name, 0).cumsum() / 2 ** 30).tolist() for name in used]
    end_s = summary["step_time_s"] * summary["resolved_steps"]
    unit_s, unit = style.time_unit(end_s)

    ax = style.axes_for(ax, 8, 3.4, "y")
    ax.stackplot([time / unit_s for time in [*rows["time_s"], end_s]], [[*each, each[-1]] for each in sizes],
                 colors=[CATEGORIES[name][1] for name in used], step="post", linewidth=0)
    if pandas.notna(summary["memory_limit_gib"]):
        limit = summary["memory_limit_gib"]
        ax.axhline(limit, color=style.INK, linestyle="--", linewidth=1)
        ax.annotate(f"limit {limit:.1f} GiB", (1, limit), (-3, 3), ax.get_yaxis_transform(), "offset points",
                    ha="right", fontsize="small")
        ax.set_ylim(0, max(ax.get_ylim()[1], 1.12 * limit))
    ax.set(xlim=(0, end_s / unit_s), xlabel=f"Time ({unit})", ylabel=f"Memory of rank {rank} (GiB)")
    style.legend_beside(ax, dict(CATEGORIES[name] for name in reversed(used)))
    return ax
