"""Charts as SVG that needs no script and fetches nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import pygal
from pygal.style import Style

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then some darker ones.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#1f2933", "#56b4e9", "#7a5195", "#8c6d31", "#8a94a0")
MARGIN = 0.06  # of each axis, so that no dot lies on the frame

_style = partial(
    Style,
    background="#fff",
    plot_background="#fff",
    foreground="#52606d",
    foreground_strong="#52606d",
    font_family="system-ui, sans-serif",
    label_font_size=13,
    major_label_font_size=13,
    legend_font_size=13,
    title_font_size=14,
    guide_stroke_color="#e9edf1",
    major_guide_stroke_color="#e9edf1",
    guide_stroke_dasharray="none",
    major_guide_stroke_dasharray="none",
    stroke_width=2,
    opacity=1,
    stroke_opacity=1,
)


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    tooltip: str


def chart(
    series: Mapping[str, Sequence[Dot]],
    x_title: str,
    y_title: str,
    width: int = 960,
    height: int = 400,
    x_labels: Mapping[float, str] | None = None,
) -> str:
    """Each series is a line through its dots, or one large dot. An empty one keeps its colour from the others."""
    colours = [colour for colour, each in zip(cycle(COLOURS), series.values()) if each]
    dots = [dot for each in series.values() for dot in each]
    plot = pygal.XY(
        style=_style(colors=colours),
        width=width,
        height=height,
        x_title=x_title,
        y_title=y_title,
        xrange=_span([dot.x for dot in dots]),
        range=_span([dot.y for dot in dots]),
        max_scale=8,
        show_x_guides=True,
        show_legend=len(series) > 1,
        truncate_legend=32,
        truncate_label=-1,
        css=["file://style.css", "file://graph.css", "inline:.pygal-chart .axis>path.line{stroke:#9aa5b1 !important}"],
        js=[],
    )
    if x_labels:
        plot.x_labels = [{"value": value, "label": label} for value, label in x_labels.items()]
        plot.legend_at_bottom = True
    for name, each in series.items():
        values = [{"value": (dot.x, dot.y), "tooltip": dot.tooltip} for dot in each]
        if values:
            plot.add(name, values, dots_size=7 if len(each) == 1 else 3)
    plot.add_xml_filter(_without_scripts)
    return str(plot.render(is_unicode=True, disable_xml_declaration=True))


def _span(values: list[float]) -> tuple[float, float]:
    room = MARGIN * (max(values) - min(values) or abs(values[0]) or 1)
    return min(values) - room, max(values) + room


def _without_scripts(root: Any) -> Any:
    """Also drops the data that only pygal's script reads, and the chart's tooltip, which says "Pygal"."""
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag in ("script", "desc") or (child.tag == "title" and parent is root):
                parent.remove(child)
    return root
