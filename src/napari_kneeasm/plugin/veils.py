"""Layers that are hidden for a while, because they would cover what is on show."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from napari.layers import Layer


class Veils:
    """A layer comes back when the last reason to hide it ends. One that the user hid stays so."""

    def __init__(self) -> None:
        self._reasons = WeakKeyDictionary[Layer, set[str]]()

    def hide(self, reason: str, layers: Iterable[Layer] = ()) -> None:
        """From now on, `reason` hides these layers and no others."""
        layers = [each for each in layers if each.visible or each in self._reasons]
        for layer in layers:
            self._reasons.setdefault(layer, set()).add(reason)
            if layer.visible:
                layer.visible = False
        for layer in [each for each in self._reasons if each not in layers]:
            # Showing one layer can lead back here, and free the next before its turn.
            reasons = self._reasons.get(layer, set())
            if reasons == {reason}:
                del self._reasons[layer]
                layer.visible = True
            reasons.discard(reason)
