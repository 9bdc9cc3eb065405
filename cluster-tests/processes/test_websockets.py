"""The listeners of MQTT and STOMP: upgrades, origins, TLS, and logins without a password."""

import signal
import ssl

import pytest
from gatewaykit import CLOSE, Closed, eventually
from stompkit import frame

from faultkit import certificates, wiretap
from faultkit.waiting import wait_until
from operating import api_of, declare_queues, publish_all
from web_clients import PROTOCOLS, Plain, Web, dial, log_in, upgrade_request

WEB = "web-mqtt", "web-stomp"


def add_user(node, name):
    api_of(node).put(f"users/{name}", {"password": "secret", "tags": ""})
    api_of(node).put(f"permissions/%2F/{name}", {"configure": ".*", "write": ".*", "read": ".*"})


def listed(node, link, *keys):
    found = [each for each in api_of(node).get("connections") if each["peer_port"] == link.local_port]
    return [each[key] for each in found for key in keys]


def test_only_listed_origins_and_clients_that_name_none_may_connect(cluster):
    origins = "HTTPS://Shop.Example:443/, http://localhost:3000"
    node = cluster(1, "--websocket-origins", origins, protocols=WEB).nodes[0]
    allowed = "https://shop.example", "https://shop.example:443", "http://localhost:3000"
    others = "http://shop.example", "https://shop.example:8443", "https://shop.example.test", "null", ""

    for protocol in WEB:
        for headers in [{}, *({"Origin": origin} for origin in allowed)]:
            link = dial(protocol, node.address(protocol), headers=headers)
            assert "sec-websocket-extensions" not in link.headers
            assert log_in(protocol, link, "guest", "guest")
        for origin in others:
            link = Web(node.address(protocol), upgrade_request({"Origin": origin}))
            assert (link.status, link.body()) == (403, f"--websocket-origins does not list {origin}\n")
    assert "--websocket-origins does not list http://shop.example" in node.log


def test_a_malformed_upgrade_is_told_why_and_a_slow_one_is_dropped(cluster):
    node = cluster(1, "--handshake-timeout", "2s", protocols=WEB).nodes[0]
    address = node.address("web-mqtt")
    for request, status, cause in [
        (b"GET /ws HTTP/1.1\r\nHost: broker\r\n\r\n", 400, "only WebSockets"),
        (b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00", 400, "not HTTP"),
        (upgrade_request({"Content-Length": "5"}), 400, "only WebSockets"),
        (upgrade_request({"Sec-WebSocket-Protocol": "chat"}), 400, "must be mqtt or mqttv3.1"),
        (upgrade_request({"Sec-WebSocket-Version": "8"}), 426, "Sec-WebSocket-Version"),
        (upgrade_request({"Cookie": "c" * 33_000}), 431, "larger than 32768 bytes"),
    ]:
        link = Web(address, request)
        assert link.status == status and cause in link.body()
    assert log_in("web-mqtt", dial("web-mqtt", address, headers={"Cookie": "c" * 30_000}), "guest", "guest")

    silent, slow, nameless = Plain(address), Plain(address), dial("web-mqtt", address)
    slow.write(upgrade_request()[:-2])
    for link in silent, slow, nameless:
        with pytest.raises(Closed):
            link.read(1)
    assert "the upgrade took longer than 2000 ms" in node.log


def test_each_listener_has_a_twin_with_tls_where_a_certificate_logs_in(cluster, tmp_path):
    signer = certificates.authority("test")
    (tmp_path / "ca.crt").write_bytes(signer.pem)
    certificate, key = certificates.issue(signer, "node").save(tmp_path, "node")
    bed = cluster(
        1, "--tls-cert-file", str(certificate), "--tls-key-file", str(key), "--tls-certificate-login", "common-name",
        "--tls-client-ca-file", f"{tmp_path}/ca.crt", "--tls-client-certificate", "optional", started=False,
    )  # fmt: skip
    (node,) = bed.nodes
    node.argv += [f"--{protocol}s-listen=%s:%d" % node.address(protocol) for protocol in PROTOCOLS]
    bed.start(node)
    add_user(node, "meter")
    add_user(node, "ada")
    bare, certified = (ssl.create_default_context(cadata=signer.pem.decode()) for _ in range(2))
    certified.load_cert_chain(*certificates.issue(signer, "meter").save(tmp_path, "meter"))

    for protocol in PROTOCOLS:
        for tls, login, user in (bare, ("ada", "secret"), "ada"), (certified, (), "meter"):
            link = dial(protocol, node.address(protocol), tls)
            assert log_in(protocol, link, *login)
            eventually(lambda: listed(node, link, "user", "ssl"), [user, True])

    secure = {each["protocol"] for each in api_of(node).get("overview")["listeners"] if each["tls"]}
    assert secure == {"mqtt/ssl", "stomp/ssl", "https/web-mqtt", "https/web-stomp"}
    checks = "mqtts,stomp%2Fssl,web-mqtt%2Fssl,https%2Fweb-stomp", "mqtt", "web-stomp"
    answers = [api_of(node).request("GET", f"health/checks/protocol-listener/{each}") for each in checks]
    assert [answer.status_code for answer in answers] == [200, 503, 503]


@pytest.mark.parametrize("anonymous", [None, "visitor"])
def test_beyond_loopback_a_login_without_credentials_needs_the_setting(cluster, anonymous):
    wiretap.add_host()
    bed = cluster(1, *(["--anonymous-user", anonymous] if anonymous else []), started=False)
    (node,) = bed.nodes
    node.argv += [f"--{protocol}-listen=0.0.0.0:{node.address(protocol)[1]}" for protocol in PROTOCOLS]
    bed.start(node)
    add_user(node, "visitor")

    def user_of(protocol, host, headers=None):
        link = dial(protocol, (host, node.address(protocol)[1]), headers=headers)
        if not log_in(protocol, link):
            return None
        wait_until(lambda: listed(node, link, "user"), "the connection to be listed")
        return listed(node, link, "user")[0]

    assert [user_of(protocol, wiretap.HOST) for protocol in PROTOCOLS] == [anonymous] * 4
    assert [user_of(protocol, "127.0.0.1", {"X-Forwarded-For": wiretap.HOST}) for protocol in WEB] == [anonymous] * 2
    assert [user_of(protocol, "127.0.0.1") for protocol in PROTOCOLS] == [anonymous or "guest"] * 4
    assert ("has the rights of visitor" in node.log) == bool(anonymous)


def test_a_client_that_does_not_read_holds_up_its_queue_and_then_gets_every_frame_whole(cluster):
    bed = cluster(1, protocols=["web-stomp"])
    (node,) = bed.nodes
    declare_queues(node, "jobs")
    bodies = [f"{number:04}" * 25_000 for number in range(500)]
    publish_all(node, "jobs", bodies)
    link = dial("web-stomp", node.address("web-stomp"))
    assert log_in("web-stomp", link)

    link.write(frame("SUBSCRIBE", destination="/amq/queue/jobs", id="1"))

    wait_until(lambda: sum(listed(node, link, "send_oct")) > len(bodies[0]), "the first messages")
    assert listed(node, link, "send_oct")[0] < len(bodies) * len(bodies[0]) / 2
    received = [link.read_message()[1].partition(b"\n\n")[2].rstrip(b"\0\n").decode() for _ in bodies]
    assert received == bodies

    node.signal(signal.SIGTERM)
    assert link.read_message()[1].startswith(b"ERROR\n")
    assert link.read_message()[0] == CLOSE
    assert bed.await_exit(node) == 0
