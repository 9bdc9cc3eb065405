"""OAuth 2 access tokens. The console's tests sign in at a real provider."""

import hashlib
import hmac
import http.server
import json
import struct
import threading
import time

import jwt
import pika
import pytest
from amqp10kit import ACCEPTED, Management, at_queue, refused
from amqp10kit.client import Closed
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.utils import base64url_encode

from conformance.management.management_support import Api
from faultkit.waiting import PATIENCE, wait_until
from operating import api_of, complaint, declare_queues
from signing_on import is_admitted, log_in, may

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
EVERYTHING = "rabbitmq.tag:administrator rabbitmq.configure:*/* rabbitmq.write:*/* rabbitmq.read:*/*"
SERVER = "--oauth-resource-server-id", "rabbitmq"


def pem_of(key):
    return key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def claims(**changes):
    return {"sub": "ada", "aud": ["rabbitmq"], "exp": time.time() + 600, "scope": EVERYTHING} | changes


def token(key=KEY, algorithm="RS256", kid=None, **changes):
    return jwt.encode(claims(**changes), key, algorithm, {"kid": kid} if kid else None)


def by_hand(header, sign):
    signed = b".".join(base64url_encode(json.dumps(part).encode()) for part in (header, claims()))
    return (signed + b"." + base64url_encode(sign(signed))).decode()


class UpdateSecretOk(pika.amqp_object.Method):
    INDEX, NAME = 0x000A0047, "Connection.UpdateSecretOk"

    def decode(self, encoded, offset=0):
        return self


def update_secret(channel, secret):
    """Debian's pika is older than the method."""
    pika.spec.methods[UpdateSecretOk.INDEX] = UpdateSecretOk
    link, answers = channel.connection._impl, []
    link.callbacks.add(0, UpdateSecretOk, answers.append)
    method = struct.pack(">HHI", 10, 70, len(secret)) + secret.encode() + b"\x07renewal"
    link._adapter_emit_data(struct.pack(">BHI", 1, 0, len(method)) + method + b"\xce")
    wait_until(lambda: channel.connection.process_data_events(0.05) or answers, "update-secret-ok")


def as_bearer(node, secret, path="whoami", method="GET"):
    return Api(node.http_url, None).request(method, path, headers={"Authorization": f"Bearer {secret}"})


@pytest.fixture
def start(cluster, tmp_path):
    (tmp_path / "key.pem").write_bytes(pem_of(KEY))
    return lambda *flags: cluster(1, *SERVER, "--oauth-key-files", str(tmp_path / "key.pem"), *flags).nodes[0]


def test_bad_tokens_get_nowhere(start):
    node = start("--oauth-algorithms", "RS256,HS256", "--oauth-token-issuers", "ours")
    good = token(iss="ours")
    header, _, signature = good.split(".")
    bad = {
        "has expired": token(iss="ours", exp=time.time() - 1),
        "no number for 'exp'": token(iss="ours", exp="never"),
        "not valid yet": token(iss="ours", nbf=time.time() + 600),
        "is not signed": by_hand({"alg": "none"}, lambda _: b""),
        "unknown algorithm": by_hand({"alg": "None"}, lambda _: b"x"),
        "any known key": token(OTHER_KEY, iss="ours"),
        "known key": by_hand({"alg": "HS256"}, lambda text: hmac.digest(pem_of(KEY), text, hashlib.sha256)),
        "signed with any": ".".join([header, token(iss="ours", sub="eve").split(".")[1], signature]),
        "algorithm that is not allowed": token(algorithm="RS512", iss="ours"),
        "not meant for the audience": token(iss="ours", aud="rabbitmq-test"),
        "the audience 'rabbitmq'": token(iss="ours", aud=None),
        "another issuer": token(iss="theirs"),
        "is malformed": "eyJ.a.b",
    }
    assert is_admitted(node, "", good) and as_bearer(node, good).json() == {
        "name": "ada", "tags": ["administrator"], "is_internal_user": False}
    for reason, secret in bad.items():
        assert not is_admitted(node, "guest", secret), reason
        refusal = as_bearer(node, secret)
        assert refusal.status_code == 401 and reason in refusal.json()["reason"]
    assert as_bearer(node, "guest").status_code == 401
    assert signature not in node.log


def test_scopes_give_rabbitmqs_rights(start):
    node = start("--oauth-username-claims", "email", "--oauth-scope-claims", "realm_access.roles",
                 "--oauth-scope-aliases", "watcher => rabbitmq.tag:monitoring; writer => write:%2F/amq.default",
                 "--oauth-resource-server-type", "broker")
    api_of(node).put("vhosts/other")
    secret = token(
        sub="a*", email="ada@example.com", realm_access={"roles": ["watcher", "writer"]}, padding="x" * 12_000,
        scope="rabbitmq.configure:%2F/{sub}-* rabbitmq.write:%2F/amq.topic/{vhost}.*.paid other.read:*/*",
        authorization_details=[
            {"type": "broker", "locations": ["cluster:rabbit*/vhost:%2F/queue:extra"], "actions": ["configure"]},
            {"type": "broker", "locations": ["cluster:else/vhost:*"], "actions": ["read", "administrator"]}],
    )
    channel = log_in(node, "ignored", secret)

    assert [may(channel, "queue_declare", name) for name in ("a*-1", "ab-1", "extra")] == [True, False, True]
    assert [may(channel, "basic_publish", "amq.topic", key, b"") for key in ("/.x.paid", "/.x")] == [True, False]
    assert may(channel, "basic_publish", "", "extra", b"") and not may(channel, "basic_get", "extra")
    assert not is_admitted(node, "", secret, "other")
    assert as_bearer(node, secret).json() == {
        "name": "ada@example.com", "tags": ["monitoring"], "is_internal_user": False}
    assert as_bearer(node, secret, "users").status_code == 401
    assert as_bearer(node, secret, "queues/%2F/extra", "DELETE").status_code == 204


def test_expiry_ends_a_connection_unless_the_secret_is_updated(start):
    node = start()
    short = token(exp=time.time() + 3)
    ending, renewed, impostor = (log_in(node, "", short) for _ in range(3))
    renewed.basic_publish("amq.direct", "", b"")
    update_secret(renewed, token(scope="rabbitmq.configure:*/*"))
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="530.*another user"):
        update_secret(impostor, token(sub="eve"))

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="token has expired"):
        ending.connection.sleep(PATIENCE)

    assert may(renewed, "queue_declare", "later") and not may(renewed, "basic_publish", "amq.direct", "", b"")


def test_a_token_is_the_password_in_amqp10(start, connect10):
    node = start()
    declare_queues(node, "jobs")
    session = connect10(node, "ignored", token(scope="rabbitmq.write:*/*", padding="x" * 12_000))
    session.send("jobs", "job")
    assert [each["user"] for each in api_of(node).get("connections")] == ["ada"]
    with refused("amqp:unauthorized-access", "link", "session"):
        session.consume("jobs")
    for bad in token(OTHER_KEY), token(exp=time.time() - 1):
        with pytest.raises(Closed, match="unauthorized-access"):
            connect10(node, "guest", bad)


def test_expiry_ends_a_connection_of_amqp10_unless_its_token_is_renewed(start, connect10):
    node = start()
    declare_queues(node, "jobs")
    short = token(exp=time.time() + 3)
    renewed, ending, narrowed = (connect10(node, "ignored", short) for _ in range(3))
    sender, receiver = renewed.sender(at_queue("jobs")), narrowed.consume("jobs")

    def renew(session, secret):
        return Management(session.sibling()).status("PUT", "/auth/tokens", secret.encode())

    assert renew(renewed, token()) == renew(narrowed, token(scope="rabbitmq.write:*/*")) == 204
    with refused("amqp:unauthorized-access", "link", "session"):
        receiver.wait_for_error()
    for bad in token(sub="eve"), token(OTHER_KEY):
        with refused("amqp:unauthorized-access", "session", "connection"):
            renew(connect10(node, "ignored", token()), bad)

    with pytest.raises(Closed, match="connection was closed.*token has expired"):
        ending.wait_until(lambda: False, "the token to expire")
    assert sender.send("after the first token").state == ACCEPTED


def test_a_key_file_is_read_again(start, tmp_path):
    node = start()
    new = ec.generate_private_key(ec.SECP256R1())
    (tmp_path / "key.pem").write_bytes(b"\xef\xbb\xbf" + pem_of(new).replace(b"\n", b"\r\n"))
    wait_until(lambda: is_admitted(node, "", token(new, "ES256")), "the new key")
    assert not is_admitted(node, "", token())


def test_published_keys_rotate_and_a_silent_provider_holds_up_nobody_else(cluster, cleanup):
    published, requests, may_answer = {"first": KEY}, [], threading.Event()

    class Keys(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            may_answer.wait(PATIENCE)
            keys = [json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key())) | {"kid": kid}
                    for kid, key in published.items()]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [{"kty": "oct", "k": "A" * 43, "kid": "shared"}, *keys]}).encode())

    may_answer.set()
    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Keys))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    cleanup.callback(may_answer.set)
    node = cluster(1, *SERVER, "--oauth-jwks-url", f"http://127.0.0.1:{server.server_port}/keys").nodes[0]
    assert is_admitted(node, "", token(kid="first"))
    assert not is_admitted(node, "", token(bytes(32), "HS256", kid="shared"))

    published.clear()
    published["second"] = OTHER_KEY
    assert is_admitted(node, "", token(OTHER_KEY, kid="second"))
    assert not is_admitted(node, "", token(kid="first"))

    may_answer.clear()
    before, statuses = len(requests), []
    waiting = threading.Thread(target=lambda: statuses.append(as_bearer(node, token(kid="third")).status_code))
    waiting.start()
    wait_until(lambda: len(requests) > before, "a request for the keys")
    assert is_admitted(node, "", token(OTHER_KEY, kid="second")) and is_admitted(node, "guest", "guest")
    waiting.join()
    assert statuses == [503]


@pytest.mark.parametrize("flags, cause", [
    (SERVER, "one of --oauth-issuer"),
    ((*SERVER, "--oauth-issuer", "http://provider.invalid"), "not an https:// address"),
    ((*SERVER, "--oauth-key-files", __file__), "neither a JWK"),
    (("--oauth-algorithms", "none"), "'none' is not RS"),
    (("--oauth-scope-aliases", "admin"), "is not like 'NAME =>"),
    (("--built-in-logins", "off"), "needs OAuth 2 or LDAP"),
])
def test_unsafe_or_partial_settings_are_refused(flags, cause):
    assert cause in complaint("serve", "--check", *flags)
