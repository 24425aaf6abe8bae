"""The `[broker]` table of gateway.toml."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from cila.errors import InputError
from cila_edge.brokers.addresses import check_address

EMBEDDED = "embedded"


@dataclass(frozen=True)
class BrokerSettings:
    """If none is set, the fleet keeps its last broker. A new fleet gets the embedded one, on loopback."""

    listen: Annotated[
        str, Meta(description="Run Mosquitto with TLS on this address, such as 0.0.0.0, for other machines.")
    ] = ""
    port: Annotated[
        int, Meta(ge=0, le=65535, description="0 means 8883 for Mosquitto, or a free port if embedded.")
    ] = 0
    advertise: Annotated[
        str, Meta(description="The name by which devices reach Mosquitto, if not by this machine's own.")
    ] = ""
    url: Annotated[
        str, Meta(description='Your own broker, as mqtt[s]://user:password@host:port, or "embedded".')
    ] = field(default="", repr=False)
    ca: Annotated[str, Meta(description="A PEM file with your own broker's certificate authority.")] = ""

    def __post_init__(self) -> None:
        check_address(self.listen, self.advertise, port=self.port)
        if self.listen and self.url:
            raise InputError("A gateway either listens itself or joins a broker by URL; drop one of the two.")
        if self.port and self.url not in ("", EMBEDDED):
            raise InputError("The port of your own broker belongs in its URL, as in mqtts://host:8883.")
        if self.advertise and not self.listen:
            raise InputError("Only a gateway that listens has a name to advertise; add --listen 0.0.0.0.")
        if self.ca and not self.url.startswith("mqtts://"):
            raise InputError("A certificate authority is for your own broker over TLS; give an mqtts:// URL.")
