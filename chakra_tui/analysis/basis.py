"""The time models. Every figure of elapsed time rests on one of them, and says which."""

from chakra_tui.words import Word


class Basis(Word):
    """The best first."""

    RECORDED = "recorded"
    STREAMS = "streams"
    REPLAY = "replay"
