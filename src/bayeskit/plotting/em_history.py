"""The plot of EM's objective by step."""

from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import MaxNLocator

from bayeskit.derivation.translation import Translator
from bayeskit.plotting.sections import Panel
from bayeskit.plotting.style import BLUE


def build_history_panels(model: Any, translate: Translator) -> list[Panel]:
    """Return a panel of the objective after each step, or none if EM did not fit `model`."""
    history = getattr(model, "history_", [])

    def draw_history(axes: Axes) -> None:
        marker = "o" if len(history) <= 40 else None
        axes.plot(range(1, len(history) + 1), history, color=BLUE, marker=marker, markersize=4)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.set_xlabel(translate("step"))
        axes.set_ylabel(translate("log-likelihood + log prior"))
        axes.grid(axis="y")

    caption = translate("The fit after each step of EM. It levels off once EM has converged.")
    return [Panel("trace", translate("Course of EM"), caption, draw_history)] if history else []
