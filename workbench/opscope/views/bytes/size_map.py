"""Where the bytes of a file go, as tiles that add up to all of it."""

from opscope.views.graph.scene import Json
from opscope.views.hex.cursor import printable
from opscope.views.hex.links import ByteLinks
from opscope_engine.formats.byte_map.byte_map import ByteMap, Owner
from opscope_engine.units import counted

MOST_TILES = 120


def size_tiles(found: ByteMap, links: ByteLinks, by_op: bool) -> list[tuple[Json, Owner | None]]:
    """Each tile, the largest first, with what a click on it selects. The last ones hold the rest of the file."""
    sizes = found.sizes
    tiles: list[tuple[Json, Owner | None]] = []
    if by_op:
        owned = sorted((sizes.by_node | sizes.by_tensor).items(), key=lambda item: item[1])
        largest = {found.op_of(owner): owner for owner, _ in owned}
        tiles += [(_tile(op, size, links.colour_of(op)), largest[op]) for op, size in sizes.by_op.items()]
    else:
        for owner, size in sizes.by_tensor.items():
            op = found.op_of(owner)
            tiles.append((_tile(owner.name, size, links.colour_of(op), op), owner))

    rest = len(found.data) - sum(tile["bytes"] for tile, _ in tiles)
    if small := tiles[MOST_TILES:]:
        label = counted(len(small), "smaller op" if by_op else "smaller tensor")
        tiles[MOST_TILES:] = [(_tile(label, sum(tile["bytes"] for tile, _ in small)), None)]
    return [*tiles, (_tile("the rest", rest), None)] if rest else tiles


def _tile(label: str, size: int, colour: str | None = None, op: str = "") -> Json:
    return {"label": printable(label), "bytes": size, "colour": colour, "op": printable(op)}
