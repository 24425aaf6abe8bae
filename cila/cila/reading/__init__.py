"""Reads users' recordings into segments of one signal.

    files -> finding -> opening -> recording -> clock -> fitting -> blocks

`opening` has a reader for each format. Text, and any table that can be written as text, goes through

    sniffing -> roles -> table

A serial port takes the same path from `sniffing` on.
"""

from cila.reading.finding import has_test_split
from cila.reading.gathering import gather
from cila.reading.inspection import Inspection, inspect
from cila.reading.options import ReadOptions
from cila.reading.reader import stretches

__all__ = ["Inspection", "ReadOptions", "gather", "has_test_split", "inspect", "stretches"]
