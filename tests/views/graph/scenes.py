"""A graph view's scene, put together as the browser does it."""

import json

_INDICES = {"boxes": ("first", "last"), "edges": ("from", "to")}


def scene_in(view):
    base = json.loads(view._scene)
    scene = json.loads(view._patch or view._scene)
    assert scene.pop("base", scene["version"]) == base["version"]
    for kind, (one, other) in _INDICES.items():
        for at, item in enumerate(scene[kind]):
            if isinstance(item, list):
                scene[kind][at] = base[kind][item[0]] | {one: item[1], other: item[2]}
    return scene
