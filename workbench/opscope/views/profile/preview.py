"""A preview of the Profile tab, for readers without a kernel."""

from PIL import Image

from opscope.views.previews import INK, LINE, MARGIN, WIDTH, blank, stacked, text_preview
from opscope_engine.runtime.profile import Profile, summary

MOST_BARS = 8
NAME_LETTERS = 36
OP_LEFT, BAR_LEFT, BAR_RIGHT = 270, 410, WIDTH - 70
BAR = "#f07c1e"


def profile_preview(profile: Profile) -> Image.Image:
    """The totals, over the slowest nodes' shares of the run."""
    nodes = sorted((node for node in profile.nodes if node.seconds), key=lambda node: -node.seconds)[:MOST_BARS]
    picture, draw = blank(LINE * len(nodes) + MARGIN, font_size=12)
    for row, node in enumerate(nodes):
        top = LINE * row
        right = BAR_LEFT + (BAR_RIGHT - BAR_LEFT) * node.seconds / nodes[0].seconds
        draw.text((MARGIN, top), node.name[-NAME_LETTERS:], INK)
        draw.text((OP_LEFT, top), node.op, INK)
        draw.rectangle((BAR_LEFT, top, right, top + LINE - 6), BAR)
        draw.text((right + 6, top), f"{node.seconds / profile.seconds:.1%}", INK)
    totals = summary(profile).replace("µ", "u")  # The font has no µ.
    return stacked([text_preview(totals), picture])
