"""Chooses the channels of a file that make its picture. An EXR may hold many layers of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from microtess import MicrotessError

# The names that a layer's channels may have, in the order of red, green and blue.
TRIPLES = (("r", "g", "b"), ("red", "green", "blue"), ("x", "y", "z"))
ALPHAS = ("a", "alpha")
# Among several layers, the first of these that matches any name decides.
PREFERRED = (r"^(rgba?)?$", r"disp|height|elev", r"combined$")


@dataclass(frozen=True)
class Layer:
    part: int
    channels: tuple[int, ...]
    """Grey or red, green and blue, and then alpha if there is one."""


def _channels(by_name: dict[str, int]) -> tuple[int, ...]:
    alpha = [by_name[each] for each in ALPHAS if each in by_name][:1]
    for triple in TRIPLES:
        found = [by_name[each] for each in triple if each in by_name]
        if len(found) == 3:
            return (*found, *alpha)
    others = [index for name, index in by_name.items() if name not in ALPHAS]
    # A lone alpha is the grey too.
    return (by_name.get("y", (others or alpha)[0]), *alpha)


def choose_layer(name: str, parts: Sequence[tuple[str, Sequence[str]]]) -> Layer:
    """`parts` are the name and the channels' names of each part of an EXR file."""
    layers: dict[tuple[int, str], dict[str, int]] = defaultdict(dict)
    for part, (part_name, channels) in enumerate(parts):
        for index, channel in enumerate(channels):
            layer, _, own = channel.rpartition(".")
            layers[part, layer or (part_name if len(parts) > 1 else "")][own.lower()] = index
    matching = ([key for key in layers if re.search(each, key[1].lower())] for each in PREFERRED)
    chosen = next(filter(None, matching), list(layers))
    if len(chosen) != 1 and not all(key[1].lower().endswith("combined") for key in chosen):
        names = ", ".join(f"'{key[1]}'" for key in chosen[:6])
        raise MicrotessError(
            f"The image '{name}' has several layers ({names}); save the one with the heights alone."
        )
    return Layer(chosen[0][0], _channels(layers[chosen[0]]))
