import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cila.link import Access, Link
from cila_edge.brokers import BrokerSettings, open_broker
from cila_edge.brokers.addresses import spare_port
from waiting import wait_until

TOPIC = "cila/fleet/up/wrist"


def until(condition, *links):
    received = []
    wait_until(lambda: [received.extend(link.receive(0.01)) for link in links] and condition(received))
    return received


def test_a_link_outlives_its_broker_and_subscribes_again(tmp_path):
    broker = open_broker(tmp_path, BrokerSettings(listen="127.0.0.1", port=spare_port()))
    with broker.running() as access:
        pass
    with Link(access, TOPIC) as gateway, Link(broker.admit("wrist")) as device:
        for _ in range(2):
            device.publish(TOPIC, b"dropped")
            with broker.running():
                until(lambda _: gateway.connected and device.connected, gateway, device)
                payloads = [bytes([index]) * size for index, size in enumerate([1, 120_000, 1, 1] * 20)]
                for payload in payloads:
                    device.publish(TOPIC, payload)
                received = until(lambda received: len(received) >= 80, gateway, device)
                assert received == [(TOPIC, payload) for payload in payloads]
            until(lambda _: not gateway.connected and not device.connected, gateway, device)


def test_a_link_tries_each_host_and_names_a_refused_login(tmp_path):
    broker = open_broker(tmp_path, BrokerSettings(listen="127.0.0.1", port=spare_port()))
    with broker.running() as access:
        with Link(replace(access, hosts=("a" * 64, *access.hosts))) as link:  # Too long a name to look up.
            until(lambda _: link.connected, link)
        with Link(replace(access, password="wrong")) as link:
            until(lambda _: "refused the login" in link.trouble, link)
            assert not link.connected


ACCEPTED = b"\x20\2\0\0"


@pytest.mark.parametrize(
    ("answers", "trouble"),
    [
        ([b"\x20\2\0\1"], "connection was lost"),  # It speaks only another version of MQTT.
        ([ACCEPTED, b"\x90\3\0\1\x80"], "does not let this login read"),
        ([ACCEPTED, b"\x30\1\0"], "connection was lost"),  # A message too short for its topic's length.
        ([ACCEPTED, b"\x90\3\0\1\x07"], "connection was lost"),  # MQTT has no such outcome.
    ],
)
def test_a_broker_that_refuses_or_babbles_is_trouble_and_no_crash(answers, trouble, caplog):
    def answer(server):
        with server:
            connection = server.accept()[0]
        with connection:
            for each in answers:
                connection.recv(1000)
                connection.sendall(each)
            connection.recv(1000)

    server = socket.create_server(("127.0.0.1", 0))
    with ThreadPoolExecutor() as pool, Link(Access(("127.0.0.1",), server.getsockname()[1]), TOPIC) as link:
        pool.submit(answer, server)
        until(lambda _: "Connection refused" in caplog.text, link)  # It has dialled again.
        assert trouble in caplog.messages[0] and not link.connected
