"""The look that the papers' plots share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness import PLOTS


def finish(axes: Axes, x_label: str, y_label: str, title: str = "") -> None:
    axes.set(xlabel=x_label, ylabel=y_label, title=title)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def save(figure: Figure, name: str) -> None:
    PLOTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(PLOTS / f"{name}.png", dpi=100)
