"""What must hold of the regions of any bytes."""


def assert_tiles(regions, size):
    end = 0
    for region in regions:
        assert region.offset == end
        assert region.size > 0
        end += region.size
    assert end == size


def values_by_path(regions):
    """Of the regions that hold a value, rather than lead to one."""
    kinds = ("field", "vector", "string", "weights")
    return {region.path: region.value for region in regions if region.kind in kinds and region.target is None}
