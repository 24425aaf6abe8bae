"""Reads users' recordings into segments of one signal.

    finding -> text -> sniffing -> table, bulk | impulse | sound -> clock -> fitting -> blocks

A serial port takes the same path from `sniffing` on.
"""

from cila.reading.gathering import gather
from cila.reading.inspection import Inspection, inspect
from cila.reading.reader import stretches

__all__ = ["Inspection", "gather", "inspect", "stretches"]
