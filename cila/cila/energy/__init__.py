"""What an operation costs in time, bytes and energy, and how that figure was got."""

from cila.energy.cost import Basis, Cost
from cila.energy.meter import Measurement, Meter, find_meter, measure
from cila.energy.profiles import NRF52840, PowerProfile

__all__ = ["NRF52840", "Basis", "Cost", "Measurement", "Meter", "PowerProfile", "find_meter", "measure"]
