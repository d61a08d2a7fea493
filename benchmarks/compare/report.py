"""The table and the plots."""

from pathlib import Path

from benchmarks.compare.field import Figures
from benchmarks.compare.latency import Samples


def table(figures: Figures, samples: Samples) -> str:
    """Markdown."""
    names = list(dict.fromkeys(name for row in figures.values() for name in row))
    lines = [["Measure", *names], ["---"] * (len(names) + 1)]
    for measure, row in figures.items():
        lines.append(
            [measure, *(_cell(row.get(name), None if name == names[0] else row.get(names[0])) for name in names)]
        )
    legend = f"In brackets: the ratio to {names[0]}."
    if samples:
        legend += f" Delays are of {len(samples['created'][names[0]])} pods each."
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{legend}\n"


def _cell(value: float | None, ours: float | None) -> str:
    if value is None:
        return ""
    text = f"{value:.0f}" if abs(value) >= 20 or value == int(value) else f"{value:.1f}"
    return f"{text} ({value / ours:.2f}x)" if ours and value else text


def plot(figures: Figures, samples: Samples, folder: Path) -> None:
    from matplotlib.figure import Figure  # slow to load
    from matplotlib.ticker import LogLocator, NullFormatter

    names = list(dict.fromkeys(name for row in figures.values() for name in row))
    colours = {name: f"C{index}" for index, name in enumerate(names)}
    bars = Figure((12, 1.9 * -(-len(figures) // 2)), layout="constrained")
    for index, (measure, row) in enumerate(figures.items(), 1):
        axes = bars.add_subplot(-(-len(figures) // 2), 2, index, title=measure, yinverted=True)
        axes.bar_label(axes.barh(list(row), list(row.values()), color=[colours[name] for name in row]), fmt="%.4g")
        axes.margins(x=0.15)
    bars.savefig(folder / "figures.png")
    if samples:
        delays = Figure((12, 4), layout="constrained")
        for index, (act, by_publisher) in enumerate(samples.items(), 1):
            axes = delays.add_subplot(
                1, 2, index, title=f"pod {act}", xscale="log", xlabel="ms", ylabel="share published"
            )
            for name, times in by_publisher.items():
                axes.ecdf(times, label=name, color=colours[name])
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        delays.legend(*axes.get_legend_handles_labels(), loc="outside right center")
        delays.savefig(folder / "delays.png")
