"""Joins the socket on its standard input to a broker. QEMU runs it for each connection that a board makes."""

import select
import socket
import sys
from contextlib import suppress


def relay(board: socket.socket, broker: socket.socket) -> None:
    other = {board: broker, broker: board}
    for end in other:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    while True:
        for end in select.select(other, [], [])[0]:
            if not (data := end.recv(65_536)):
                return
            other[end].sendall(data)


if __name__ == "__main__":
    port, *hosts = sys.argv[1:]
    for host in hosts:
        with suppress(OSError), socket.create_connection((host, int(port)), timeout=5) as connection:
            with suppress(OSError):
                relay(socket.socket(fileno=0), connection)
            break
