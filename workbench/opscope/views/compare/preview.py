"""A preview of the Compare tab, for readers without a kernel."""

from PIL import Image, ImageDraw

from opscope.views.compare.pair import TensorPair, heat_maps
from opscope.views.inspector.planes import Cursor
from opscope.views.previews import INK, LINE, MARGIN, RULE, TILE, WIDTH, blank, captioned, heat_tile
from opscope_engine.analysis.compare import Report
from opscope_engine.analysis.compare.report.conclusion import conclude
from opscope_engine.analysis.compare.report.content import line_texts, screen_naming
from opscope_engine.analysis.compare.report.grades import FAULTY, TICKS_DB, grade_of, height_at

MOST_LINES = 4
PLOT_LEFT, PLOT_RIGHT = 56, WIDTH - 3 * (TILE + MARGIN) - MARGIN
MAP_TITLES = ("Ours", "The other side", "Difference")


def comparison_preview(report: Report, pair: TensorPair | None, cursor: Cursor, is_outdated: bool) -> Image.Image:
    """The verdict, over the plot and the selected node's tensors."""
    title = f"{report.title} (outdated)" if is_outdated else report.title
    picture, draw = blank(LINE + TILE + MARGIN, font_size=11)
    _draw_plot(draw, report)
    for slot, drawn in enumerate(heat_maps(pair, cursor, TILE) if pair and pair.is_drawn else ()):
        if drawn is not None:
            left = PLOT_RIGHT + MARGIN + slot * (TILE + MARGIN)
            draw.text((left, 2), MAP_TITLES[slot], INK)
            picture.paste(heat_tile(drawn[0].cells), (left, LINE))
    found = conclude(report, screen_naming(report))
    lines = [title, f"{found.status}: {found.headline}"]
    for answer in (found.result, found.faults, found.rounding):
        lines += [f"{answer.question} {answer.text}", *(f"- {line}" for line in line_texts(answer.lines, MOST_LINES))]
    return captioned([*lines, *line_texts(found.remarks, MOST_LINES)], picture)


def _draw_plot(draw: ImageDraw.ImageDraw, report: Report) -> None:
    def y_of(sqnr: float) -> float:
        return LINE + TILE * (1 - height_at(sqnr))

    draw.text((PLOT_LEFT, 2), "Error along the run: own (bars) and inherited (line)", INK)
    for sqnr in TICKS_DB:
        draw.line((PLOT_LEFT, y_of(sqnr), PLOT_RIGHT, y_of(sqnr)), RULE)
        draw.text((PLOT_LEFT - 6, y_of(sqnr)), f"{sqnr} dB", INK, anchor="rm")
    width = (PLOT_RIGHT - PLOT_LEFT) / max(len(report.findings), 1)
    placed = [(PLOT_LEFT + at * width, finding) for at, finding in enumerate(report.findings)]
    # Suspects come last, so that in a long run no neighbour covers them.
    for left, finding in sorted(placed, key=lambda entry: grade_of(entry[1]) is FAULTY):
        if finding.own is not None:
            draw.rectangle(
                (left, y_of(finding.own.sqnr), left + max(width - 2, 1), LINE + TILE), grade_of(finding).colour
            )
    draw.line([(left + width / 2, y_of(each.inherited.sqnr)) for left, each in placed if each.inherited], INK)
