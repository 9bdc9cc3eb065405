"""What RabbitMQ's AMQP 1.0 clients for Java, Go, Python and .NET send, and what their code needs of the answers."""

import urllib.parse
import uuid

import pytest
from amqp10kit import PASSWORD, at_exchange, at_queue, data, escape, section, typed
from amqp10kit.wire import RECEIVER, SENDER, SERIAL_RANGE, SETTLED, UNSETTLED, composite
from proton import UNDESCRIBED, Array, Data, Described, Message, int32, symbol, uint, ulong, ushort

pytestmark = pytest.mark.amqp10

MANAGEMENT = "/management"
FIRST, SECOND = 0, 1
SOURCE, TARGET, MODIFIED = map(ulong, (0x28, 0x29, 0x27))
PAIRED = {symbol("paired"): True}
JAVA_LEAVES_IN_PATHS = "!$&'()*+,;=:@"


def terminus(code, address, expiry=None, dynamic=False, *more):
    return Described(code, [address, uint(0), expiry and symbol(expiry), uint(0), dynamic, *more])


def modified(failed, undeliverable, annotations=None):
    return Described(MODIFIED, [failed, undeliverable, annotations and {symbol(k): v for k, v in annotations.items()}])


class Java:
    """One session, used as the Java client does. The subclasses hold what the others do differently."""

    first_transfer_id = 0
    window = 2**31 - 1
    link_properties = None
    receiver_mode_when_settled = FIRST
    source_expiry, target_expiry = "link-detach", None
    exchange_fields = {"durable": True, "auto_delete": False, "internal": False}

    def __init__(self, wire):
        self.wire = wire.log_in().open(hostname="vhost:/", channel_max=ushort(65535), idle_time_out=60_000)
        wire.begin(self.window, self.first_transfer_id)
        self.handles = iter(range(256))
        self.delivery_ids = iter(range(1000))
        self.requests = self.responses = None

    def message_id(self):
        return uuid.uuid4()

    def request(self, properties, body):
        return properties + section("amqp-value", body)

    def quote(self, name):
        return urllib.parse.quote(name, safe=JAVA_LEAVES_IN_PATHS)

    def quote_in_query(self, name):
        return urllib.parse.quote(name, safe="!$'()*+,;:@/?")

    def attach(self, role, address, settled=False, **fields):
        """The client's own end of the link bears the node's address too."""
        own = next(self.handles)
        fields = {
            "link_name": uuid.uuid4().hex,
            "snd_settle_mode": SETTLED if settled else UNSETTLED,
            "rcv_settle_mode": self.receiver_mode_when_settled if settled and address != MANAGEMENT else FIRST,
            "source": terminus(SOURCE, address, self.source_expiry),
            "target": terminus(TARGET, address, self.target_expiry),
            "initial_delivery_count": 0 if role == SENDER else None,
            "properties": self.link_properties,
        } | fields
        self.wire.before_asking()
        self.wire.send("attach", handle=own, role=role, **fields)
        link = self.wire.expect("attach")
        link.own, link.asked = own, fields
        assert (link.link_name, link.role) == (fields["link_name"], not role)
        return link

    def link(self, role, address, settled=False, credit=100, **fields):
        link = self.attach(role, address, settled, **fields)
        # Go gives up on other modes than it asked for, and Python on another spelling of the address.
        assert link.snd_settle_mode == link.asked["snd_settle_mode"]
        assert (link.rcv_settle_mode or FIRST) == (link.asked["rcv_settle_mode"] or FIRST)
        node = link.target if role == SENDER else link.source
        assert node is not None and address in (None, node.address)
        if role == SENDER:
            flow = self.wire.expect_link_flow()
            assert flow.link_credit > 0 and flow.delivery_count == 0 and flow.next_incoming_id is not None
        else:
            self.wire.grant(link, credit)
        return link

    def publish(self, link, payload):
        delivery_id = next(self.delivery_ids)
        self.wire.transfer(link, payload, delivery_id, settled=False)
        return self.wire.read_outcomes(1)[delivery_id]

    def receive(self):
        """The first transfer of the next delivery, and its message."""
        frames = self.wire.read_delivery()
        message = Message()
        message.decode(b"".join(each.payload for each in frames))
        return frames[0], message

    def settle(self, transfer, outcome, last=None):
        self.wire.send("disposition", role=RECEIVER, first=transfer.delivery_id, last=last, settled=True, state=outcome)

    def ask(self, method, path, body=None):
        if not self.requests:
            pair = {"link_name": "management-link-pair", "properties": PAIRED}
            self.requests = self.link(SENDER, MANAGEMENT, True, **pair)
            self.responses = self.link(RECEIVER, MANAGEMENT, True, **pair)
        message_id = self.message_id()
        payload = self.request(section("properties", [message_id, None, path, method, "$me"]), body)
        self.wire.before_asking()
        self.wire.transfer(self.requests, payload, next(self.delivery_ids), settled=True)
        return message_id

    def call(self, method, path, body=None):
        message_id = self.ask(method, path, body)
        transfer, response = self.receive()
        assert transfer.settled and response.correlation_id == message_id
        return int(response.subject), response.body


class Go(Java):
    window = 5000
    link_properties = PAIRED
    receiver_mode_when_settled = SECOND
    source_expiry, target_expiry = None, "link-detach"
    exchange_fields = {"durable": True, "auto_delete": False}

    def message_id(self):
        return str(uuid.uuid4())

    def quote(self, name):
        return escape(name)


class Python(Go):
    window = 2**31 - 1
    receiver_mode_when_settled = FIRST
    target_expiry = None
    exchange_fields = {"durable": True, "internal": False}

    def request(self, properties, body):
        """Proton omits a null body, so the client writes one over the empty header: before the properties."""
        value = section("amqp-value", body)
        return value + properties if body is None else section("header", []) + properties + value


class DotNet(Go):
    first_transfer_id = SERIAL_RANGE - 3
    window = 2048
    link_properties = None
    source_expiry, target_expiry = "LINK_DETACH", "SESSION_END"  # not the specification's symbols

    def quote_in_query(self, name):
        """A space is a plus sign, and hexadecimal digits are in lower case."""
        return "".join(c if c.isalnum() else "+" if c == " " else f"%{ord(c):02x}" for c in name)


@pytest.fixture(params=[Java, Go, Python, DotNet])
def client(request, cluster):
    return request.param(cluster.wire(node=0))


@pytest.fixture
def java(cluster):
    return Java(cluster.wire(node=0))


def test_topology_is_declared_used_and_removed(broker, client):
    queue, exchange, key = broker.queue_name(" a+b=c;d/e:"), broker.exchange_name("(x,y)@%"), "k+1 *&"
    at_q, at_x = f"/queues/{client.quote(queue)}", f"/exchanges/{client.quote(exchange)}"
    assert client.call("PUT", at_x, client.exchange_fields | {"type": "direct", "arguments": {}})[0] == 204
    settings = {"durable": True, "exclusive": False, "auto_delete": False, "arguments": {"x-queue-type": "classic"}}
    # Java takes anything but 201 to mean that a name it made up was taken.
    status, found = client.call("PUT", at_q, settings)
    assert (status, found["name"]) == (201, queue)
    binding = {"source": exchange, "destination_queue": queue, "binding_key": key, "arguments": {}}
    assert client.call("POST", "/bindings", binding)[0] == 204
    sender = client.link(SENDER, f"{at_x}/{client.quote(key)}")
    assert client.publish(sender, data("routed")) == "accepted"
    assert client.call("GET", at_q)[1]["message_count"] == 1
    path = f"/bindings/src={escape(exchange)};dstq={escape(queue)};key={escape(key)};args="
    assert client.call("DELETE", path)[0] == 204
    assert client.publish(sender, data("unroutable")) == "released"
    assert client.call("DELETE", f"{at_q}/messages") == (200, {"message_count": 1})
    assert client.call("DELETE", at_q) == (200, {"message_count": 0})
    assert client.call("DELETE", at_x)[0] == 204
    status, explanation = client.call("GET", at_q)
    assert (status, type(explanation)) == (404, str)  # Go takes any map for success, whatever the status


@pytest.mark.parametrize("queue_type", ["classic", "quorum", "stream"])
def test_every_type_of_queue_has_all_the_fields_that_clients_cast(broker, java, queue_type):
    # Python sends nothing but the arguments for a quorum queue or a stream.
    path, arguments = at_queue(broker.queue_name()), {"x-queue-type": queue_type, "x-max-length-bytes": 10**10}
    for status, found in java.call("PUT", path, {"arguments": arguments}), java.call("GET", path):
        expected = {"durable": True, "exclusive": False, "auto_delete": False}
        expected |= {"message_count": ulong(0), "consumer_count": uint(0)}
        assert status in (200, 201) and typed({key: found[key] for key in expected}) == typed(expected)
        assert found["type"] in (queue_type, "quorum" if queue_type == "classic" else queue_type)
        assert {type(it) for it in (*found, *found["arguments"], found["type"], found["leader"])} == {str}
        assert found["arguments"] == arguments
        assert found["replicas"].type == Data.STRING and found["leader"] in found["replicas"].elements


def test_queue_declared_without_arguments_is_described_with_some(broker, java, queue):
    """Go's decoder gives an empty map another type than one with string keys, and the client's cast panics."""
    assert "x-queue-type" in java.call("PUT", at_queue(broker.queue_name()), {"arguments": {}})[1]["arguments"]
    assert "x-queue-type" in java.call("GET", at_queue(queue))[1]["arguments"]


@pytest.mark.parametrize("client", [Java, DotNet], indirect=True)
def test_binding_is_found_by_comparing_arguments_with_their_types(declarer, queue, client):
    exchange, key = declarer.new_exchange("headers"), "a b/c?d=e:f"
    arguments = {"x-match": "all", "text": "é", "int": int32(1), "long": 1, "double": 0.5, "flag": True}
    binding = {"source": exchange, "destination_queue": queue, "binding_key": key, "arguments": arguments}
    assert client.call("POST", "/bindings", binding)[0] == 204
    query = "/bindings?src={}&dstq={}&key={}".format(*map(client.quote_in_query, (exchange, queue, key)))
    status, (found,) = client.call("GET", query)
    assert (status, found["binding_key"], typed(found["arguments"])) == (200, key, typed(arguments))
    assert client.call("DELETE", found["location"])[0] == 204
    assert client.call("GET", query) == (200, [])


def test_java_recognises_a_missing_queue_and_a_locked_one_by_the_explanation(cluster, broker, java):
    binding = {"source": "amq.direct", "destination_queue": broker.queue_name(), "binding_key": "", "arguments": {}}
    status, text = java.call("POST", "/bindings", binding)
    assert status == 404 or (status == 400 and "no queue '" in text and "in vhost '" in text)
    # After reconnecting it retries on this one, until the broker has noticed that its old connection is dead.
    path, settings = at_queue(broker.queue_name()), {"durable": True, "exclusive": True, "auto_delete": False}
    assert Java(cluster.wire(node=0)).call("PUT", path, settings)[0] == 201
    status, text = java.call("PUT", path, settings)
    assert status == 400 and "cannot obtain exclusive access to locked queue" in text
    assert "the exclusive property value does not match that of the original declaration" in text


def test_management_pair_can_be_closed_and_attached_again(queue, java):
    for _ in range(2):
        assert java.call("GET", at_queue(queue))[0] == 200
        for link in java.responses, java.requests:
            java.wire.send("detach", handle=link.own, closed=True)
            answer = java.wire.expect("detach")
            assert (answer.handle, answer.closed, answer.error) == (link.handle, True, None)
        java.requests = None


def test_renewing_the_credential_leaves_links_working(cluster, api, queue):
    wire = cluster.wire(node=0)
    wire.user, wire.password = api.new_user(), PASSWORD
    java = Java(wire)
    sender = java.link(SENDER, at_queue(queue))
    assert java.call("PUT", "/auth/tokens", PASSWORD.encode())[0] == 204
    assert java.publish(sender, data("still allowed")) == "accepted"


@pytest.mark.parametrize("settled", [False, True])
def test_consumer_gets_the_modes_it_asked_for_and_delivery_ids_from_zero(queue, publisher, client, settled):
    """The .NET library takes a transfer for a new delivery only if its id is above the last, or at first above -1."""
    publisher.send(queue, "a", "b")
    client.link(RECEIVER, at_queue(queue), settled)
    (first, a), (second, b) = client.receive(), client.receive()
    assert (a.body, b.body, bool(first.settled), bool(second.settled)) == (b"a", b"b", settled, settled)
    assert first.delivery_id < second.delivery_id < 2**31 - 1


def test_publisher_without_an_address_routes_by_each_message(declarer, queue, client):
    sender = client.link(SENDER, None)
    for to, outcome in [(at_queue(queue), "accepted"), (at_exchange("amq.direct", queue), "released")]:
        assert client.publish(sender, Message(b"x", inferred=True, durable=True, address=to).encode()) == outcome
    assert declarer.contents(queue) == ["x"]


def test_direct_reply_address_names_a_queue_that_a_responder_can_look_up(cluster, client):
    capability = Array(UNDESCRIBED, Data.SYMBOL, symbol("rabbitmq:volatile-queue"))
    source = terminus(SOURCE, None, "link-detach", True, None, None, None, modified(True, False), None, capability)
    fields = {"source": source, "rcv_settle_mode": FIRST} | ({"target": None} if type(client) is DotNet else {})
    address = client.link(RECEIVER, None, True, **fields).source.address
    name = urllib.parse.unquote(address.removeprefix("/queues/"))
    responder = type(client)(cluster.wire(node=1))
    status, found = responder.call("GET", f"/queues/{client.quote(name)}")
    assert (status, found["name"]) == (200, name)
    reply = Message(b"reply", inferred=True, address=address).encode()
    assert responder.publish(responder.link(SENDER, None), reply) == "accepted"
    transfer, message = client.receive()
    assert (message.body, transfer.settled) == (b"reply", True)


def test_java_pauses_with_deliveries_unsettled_and_resumes(each_queue, publisher, java):
    publisher.send(each_queue, "a")
    link = java.link(RECEIVER, at_queue(each_queue), properties={symbol("rabbitmq:priority"): int32(-1)})
    held, _ = java.receive()
    java.wire.grant(link, 0, seen=1, echo=True)
    flow = java.wire.expect_link_flow()
    assert (flow.link_credit, bool(flow.echo)) == (0, False)
    publisher.send(each_queue, "b")
    java.settle(held, composite("accepted"))
    java.wire.grant(link, 0, seen=1, echo=True)
    assert java.wire.expect_link_flow().link_credit == 0
    java.wire.grant(link, 100, seen=1)
    assert java.receive()[1].body == b"b"


def test_requeue_and_discard_carry_annotations(declarer, publisher, java, reader):
    queue, dead = declarer.dead_lettering_queue("quorum")
    publisher.send(queue, "a")
    java.link(RECEIVER, at_queue(queue))
    notes = {"x-opt-reason": "busy", "x-opt-tries": int32(1), "x-opt-list": ["a", 2], "x-opt-map": {"k": "v"}}
    java.settle(java.receive()[0], modified(False, False, {}))
    java.settle(java.receive()[0], modified(False, False, notes))
    transfer, message = java.receive()
    assert {key: message.annotations[key] for key in notes} == notes
    java.settle(transfer, modified(True, True, {"x-opt-reason": "hopeless"}))
    annotations = reader.get(dead).annotations
    assert (annotations["x-opt-reason"], annotations["x-opt-tries"]) == ("hopeless", 1)


def test_java_discards_with_an_error_that_says_nothing_and_settles_ranges(declarer, publisher, java):
    queue, dead = declarer.dead_lettering_queue()
    publisher.send(queue, *"abc")
    java.link(RECEIVER, at_queue(queue))
    a, b, c = (java.receive()[0] for _ in range(3))
    java.settle(a, composite("rejected", error=composite("error", condition=symbol(""), description="")))
    java.settle(b, composite("rejected"), last=c.delivery_id)
    assert sorted(publisher.contents(dead, at_least=3)) == ["a", "b", "c"]


@pytest.mark.parametrize("role", [SENDER, RECEIVER])
def test_missing_queue_ends_only_the_link_and_with_a_closing_detach(broker, queue, client, role):
    """All links share a session. Go waits for the detach only if the terminus is null, and rejects one not closed."""
    link = client.attach(role, at_queue(broker.queue_name()))
    assert (link.target if role == SENDER else link.source) is None
    detach = client.wire.expect("detach")
    assert (detach.handle, detach.closed, detach.error.condition) == (link.handle, True, "amqp:not-found")
    client.wire.send("detach", handle=link.own, closed=True)
    assert client.publish(client.link(SENDER, at_queue(queue)), data("next")) == "accepted"


def test_deleted_queue_closes_its_consumer_with_a_condition_that_java_knows(declarer, each_queue, java):
    link = java.link(RECEIVER, at_queue(each_queue))
    declarer.wait_for_counts(each_queue, ready=0, consumers=1)
    declarer.queue_delete(each_queue)
    detach = java.wire.expect("detach")
    assert (detach.handle, detach.closed) == (link.handle, True)
    assert detach.error.condition in ("amqp:resource-deleted", "amqp:not-found")


def test_forbidden_request_ends_the_session_which_alone_fails_javas_pending_calls(cluster, broker, api):
    wire = cluster.wire(node=0)
    wire.user, wire.password = api.new_user(configure="^$"), PASSWORD
    Java(wire).ask("PUT", at_queue(broker.queue_name()), {"arguments": {}})
    wire.expect_error("amqp:unauthorized-access", "end")
    wire.send("end")
    wire.begin()
