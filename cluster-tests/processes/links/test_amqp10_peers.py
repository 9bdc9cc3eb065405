"""A shovel's AMQP 1.0 end, against a broker that the test plays frame by frame."""

import contextlib
import socket
import struct

import pytest
from amqp10kit import data, section
from amqp10kit.wire import AMQP_HEADER, RECEIVER, SASL_HEADER, SENDER, Wire, body_of, composite, performative
from proton import symbol, ubyte, ushort

from conformance.management.management_support import eventually
from faultkit.waiting import PATIENCE


class PlayedBroker(Wire):
    """Takes the shovel's next connection, as far as the answer to its attach."""

    def __init__(self, listener, window=1000, **open_fields):
        self._socket, _ = listener.accept()
        self._socket.settimeout(PATIENCE)
        self._input = self._socket.makefile("rb")
        self.next_outgoing_id = self.next_incoming_id = 0
        self.incoming_window = window
        assert self.read_header() == SASL_HEADER
        self.write(SASL_HEADER + performative("sasl-mechanisms", mechanisms=symbol("ANONYMOUS")))
        self.expect("sasl-init")
        self.send("sasl-outcome", code=ubyte(0))
        assert self.read_header() == AMQP_HEADER
        self.expect("open")
        self.write(AMQP_HEADER + performative("open", container_id="played", **open_fields))
        self.expect("begin")
        self.send("begin", remote_channel=ushort(0), next_outgoing_id=0, incoming_window=window, outgoing_window=1000)
        self.link = link = self.expect("attach")
        link.own = 0
        self.send("attach", link_name=link.link_name, handle=0, role=not link.role, source=composite("source"),
                  target=composite("target"), initial_delivery_count=0)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as made:
        made.settimeout(PATIENCE)
        yield made


@pytest.fixture
def here(site):
    made = site()
    made.vhost.queue("q")
    return made


def end_at(listener, side, query=""):
    uri = f"amqp://127.0.0.1:{listener.getsockname()[1]}{query}"
    return {f"{side}_protocol": "amqp10", f"{side}_uri": uri, f"{side}_address": "there"}


def test_it_keeps_to_credit_and_window_and_settles_only_what_is_accepted(here, listener):
    here.fill("q", [b"a" * 1000, b"b"])
    here.shovel(here, here, src_queue="q", **end_at(listener, "dest"))
    broker = PlayedBroker(listener, window=1, max_frame_size=512, idle_time_out=200)
    assert broker.link.role == SENDER
    broker.grant(broker.link, 1)
    frames = []
    while not frames or frames[-1].more:
        frames.append(broker.expect("transfer"))
        assert frames[-1].size <= 512 and broker.read_frame().name == "empty"
        broker.flow()
    assert body_of(frames) == "a" * 1000
    assert here.await_link("blocked")["moved"] == 0
    broker.drop()

    broker = PlayedBroker(listener)
    broker.grant(broker.link, 2)
    assert broker.read_bodies(2) == ["a" * 1000, "b"]
    broker.send("disposition", role=RECEIVER, first=0, last=1_000_000_000, settled=True, state=composite("accepted"))
    eventually(here.links, [{"state": "running", "moved": 2}])


def test_without_confirms_it_still_sends_all_of_its_last_message(here, listener):
    here.fill("q", [b"a" * 3000])
    here.shovel(here, here, src_queue="q", ack_mode="on-publish", src_delete_after=1, **end_at(listener, "dest"))
    broker = PlayedBroker(listener, window=1, max_frame_size=512, idle_time_out=200)
    broker.grant(broker.link, 1)
    frames = []
    while not frames or frames[-1].more:
        frames.append(broker.expect("transfer"))
        if frames[-1].more:
            assert broker.read_frame().name == "empty"
            broker.flow()
    assert body_of(frames) == "a" * 3000
    eventually(here.links, [])


def test_odd_messages_go_on(here, listener):
    destination = {"dest_protocol": "amqp10", "dest_address": "/queues/q"}
    here.shovel(here, here, **destination, **end_at(listener, "src"))
    broker = PlayedBroker(listener)
    broker.expect_link_flow()
    false_copies = section("message-annotations", {symbol("x-cc"): 5}) + data("copies")
    for number, payload in enumerate([b"no sections", section("properties", ["no body"]), false_copies]):
        broker.transfer(broker.link, payload, number)
    malformed, empty, copies = here.take("q", 3)
    assert (malformed[2], empty[1].message_id, copies[1].headers["x-original-cc"]) == (b"no sections", "no body", 5)
    assert broker.expect("disposition").state.name == "accepted"


def test_a_broken_broker_only_fails_the_link(here, listener):
    def transfer(payload, **fields):
        return performative("transfer", payload, handle=0, **fields)

    here.shovel(here, here, dest_queue="q", src_prefetch_count=2, **end_at(listener, "src", "?idle_time_out=500"))
    for frames, error in [
        ([struct.pack(">II", 2**31, 0x02000000)], "outside the limits"),
        ([transfer(b"")], "without a delivery-id"),
        ([transfer(b"", delivery_id=0, more=True)] * 2000, "endless"),
        ([transfer(bytes(1_000_000), delivery_id=0, more=True)] * 600, "that a link of this node carries"),
        ([], "silent"),
    ]:
        broker = PlayedBroker(listener)
        with contextlib.suppress(ConnectionError):
            for frame in frames:
                broker.write(frame)
            broker.read_to_end()
        here.await_link("failing", error)
        broker.drop()
