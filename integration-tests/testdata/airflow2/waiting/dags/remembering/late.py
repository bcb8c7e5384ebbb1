"""A module that only a poke imports."""

from . import Tally

tally = Tally()
