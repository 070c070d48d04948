"""The record of what earlier calls drew on an `Axes`, so that several fits can share it."""

from collections.abc import Hashable

from matplotlib.artist import Artist
from matplotlib.axes import Axes


class AxesState(Artist):
    """An invisible artist that holds the record. It is discarded when its axes are cleared.

    Attributes
    ----------
    fit_count : int
        Number of fits drawn so far, which determines the color of the next.
    row_keys : list of (label, int)
        The variable in each row of a dot plot, and its occurrence number among equal labels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.set_visible(False)
        self.fit_count = 0
        self.row_keys: list[tuple[Hashable, int]] = []


def get_axes_state(ax: Axes) -> AxesState:
    """Return the state of `ax`, and attach an empty one on first use."""
    for artist in ax.artists:
        if isinstance(artist, AxesState):
            return artist
    state = AxesState()
    ax.add_artist(state)
    return state
