"""AMQPS and HTTPS, with real clients."""

import dataclasses
import os
import signal
import socket
import ssl

import pika
import proton.utils
import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from pika.exceptions import AMQPConnectionError

from faultkit.certificates import authority, issue
from faultkit.testbed import quorate
from faultkit.waiting import PATIENCE, wait_until

CA = authority("servers")
CLIENT_CA = authority("clients")
GUEST = pika.PlainCredentials("guest", "guest")
EXTERNAL = pika.credentials.ExternalCredentials()


class Secured:
    """A lone node with TLS ports beside its plain ones."""

    def __init__(self, bed, identity, *flags):
        (self.node,) = bed.nodes
        self.amqps_port, self.https_port = self.node.amqp_port + 40, self.node.amqp_port + 50
        self.certificate, self.key = identity.save(self.node.home, "server")
        self.ca, _ = CA.save(self.node.home, "ca")
        self.node.argv += [
            f"--amqps-listen=127.0.0.1:{self.amqps_port}",
            f"--https-listen=127.0.0.1:{self.https_port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-key-file={self.key}",
            *flags,
        ]

    def context(self, identity=None, trusted=CA):
        context = ssl.create_default_context(cadata=trusted.pem.decode())
        if identity:
            context.load_cert_chain(*identity.save(self.node.home, "client"))
        return context

    def connect(self, credentials=GUEST, **context):
        options = pika.SSLOptions(self.context(**context), "127.0.0.1")
        return pika.BlockingConnection(
            pika.ConnectionParameters(
                "127.0.0.1", self.amqps_port, credentials=credentials, ssl_options=options, stack_timeout=PATIENCE
            )
        )

    def https(self, method, path, **body):
        with requests.Session() as session:
            session.trust_env = False
            url = f"https://127.0.0.1:{self.https_port}{path}"
            reply = session.request(method, url, json=body or None, auth=("guest", "guest"), verify=str(self.ca))
        reply.raise_for_status()
        return reply

    def shown(self):
        """The certificates of the two ports."""
        certificates = []
        for port in self.amqps_port, self.https_port:
            with socket.create_connection(("127.0.0.1", port)) as plain:
                with self.context().wrap_socket(plain, server_hostname="127.0.0.1") as secure:
                    certificates.append(x509.load_der_x509_certificate(secure.getpeercert(binary_form=True)))
        return certificates

    def await_logged(self, text):
        wait_until(lambda: text in self.node.log, f"'{text}' in the log")


@pytest.fixture
def secured(cluster, tmp_path):
    def make(*flags, identity=issue(CA, "server"), client_ca=False):
        bed = cluster(1, started=False)
        if client_ca:
            flags += (f"--tls-client-ca-file={CLIENT_CA.save(tmp_path, 'clients')[0]}",)
        server = Secured(bed, identity, *flags)
        bed.start(server.node)
        return server

    return make


def test_messages_and_requests_pass_through_a_chain_of_certificates(secured):
    server = secured(identity=issue(authority("intermediate", CA), "server"))
    channel = server.connect().channel()
    channel.confirm_delivery()
    channel.queue_declare("jobs", durable=True)
    bodies = [b"", b"small", os.urandom(5 << 20)]
    for body in bodies:
        channel.basic_publish("", "jobs", body)
    assert [channel.basic_get("jobs")[2] for _ in bodies] == bodies
    assert [connection["ssl"] for connection in server.https("GET", "/api/connections").json()] == [True]
    assert server.https("POST", "/api/session").headers["Set-Cookie"].endswith("; Secure")


def test_the_plain_ports_can_be_off(cluster):
    bed = cluster(1, started=False)
    server = Secured(bed, issue(CA, "server"))
    for flag in "--amqp-listen", "--http-listen":
        server.node.argv[server.node.argv.index(flag) + 1] = "off"
    server.node.start()
    server.await_logged("accepting")
    url = f"https://127.0.0.1:{server.https_port}"
    wait_until(lambda: quorate("status", "--url", url, "--ca-file", server.ca).returncode == 0, "an answer")
    server.connect().channel().queue_declare("jobs")
    for port in server.node.amqp_port, server.node.http_port:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_a_client_that_trusts_another_authority_or_speaks_no_tls_fails_alone(secured):
    server = secured()
    channel = server.connect().channel()
    with pytest.raises(ssl.SSLCertVerificationError):
        server.connect(trusted=CLIENT_CA)
    with pytest.raises(AMQPConnectionError):
        pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", server.amqps_port))
    assert channel.queue_declare("unharmed").method.queue == "unharmed"


def test_the_command_checks_the_certificate_and_its_host(secured, tmp_path):
    server = secured()
    for host, ca, complaint in [
        ("127.0.0.1", CLIENT_CA.save(tmp_path, "other")[0], "unable to get local issuer certificate"),
        ("localhost", server.ca, "hostname mismatch"),
    ]:
        done = quorate("queues", "--url", f"https://{host}:{server.https_port}", "--ca-file", ca)
        assert done.returncode == 1 and complaint in done.stderr


def test_a_client_needs_a_good_certificate_of_its_own(secured):
    server = secured(client_ca=True)
    for identity, cause in [
        (None, "did not return a certificate"),
        (issue(authority("another"), "stranger"), "unable to get local issuer certificate"),
        (issue(CLIENT_CA, "expired", days=-1), "certificate has expired"),
    ]:
        with pytest.raises((ssl.SSLError, AMQPConnectionError)):
            server.connect(identity=identity)
        server.await_logged(cause)
    assert server.connect(identity=issue(CLIENT_CA, "billing")).is_open
    assert server.https("GET", "/api/whoami").json()["name"] == "guest"


def test_an_intermediate_authority_is_trusted_without_its_root_or_its_siblings(secured, tmp_path):
    ours, sibling = authority("ours", CA), authority("sibling", CA)
    trusted, _ = ours.save(tmp_path, "ours")
    server = secured(f"--tls-client-ca-file={trusted}", identity=issue(ours, "server"))
    for signer, chain in (ours, b""), (ours, ours.pem), (ours, ours.pem + CA.pem):
        assert server.connect(identity=dataclasses.replace(issue(signer, "billing"), intermediates=chain)).is_open
    for signer, chain in (sibling, sibling.pem), (sibling, sibling.pem + CA.pem), (CA, CA.pem):
        with pytest.raises((ssl.SSLError, AMQPConnectionError)):
            server.connect(identity=dataclasses.replace(issue(signer, "billing"), intermediates=chain))

    command = "queues", "--url", f"https://127.0.0.1:{server.https_port}", "--ca-file"
    assert quorate(*command, trusted).returncode == 0
    assert "unable to get local issuer certificate" in quorate(*command, sibling.save(tmp_path, "sibling")[0]).stderr


@pytest.mark.parametrize("login, user", [("distinguished-name", "CN=żółw,O=Test"), ("common-name", "żółw")])
def test_external_logs_in_as_the_certificate(secured, login, user):
    server = secured("--tls-client-certificate=optional", f"--tls-certificate-login={login}", client_ca=True)
    server.https("PUT", f"/api/users/{user}", password_hash="", tags="")
    server.https("PUT", f"/api/permissions/%2F/{user}", configure=".*", write=".*", read=".*")
    with server.connect(EXTERNAL, identity=issue(CLIENT_CA, "żółw")):
        (shown,) = server.https("GET", "/api/connections").json()
        assert (shown["user"], shown["auth_mechanism"]) == (user, "EXTERNAL")
    for identity in issue(CLIENT_CA, "nobody"), issue(CA, "żółw"), None:
        with pytest.raises((ssl.SSLError, AMQPConnectionError)):
            server.connect(EXTERNAL, identity=identity)
    assert server.connect(GUEST).is_open


def test_external_logs_in_a_client_of_amqp10(secured, cleanup):
    server = secured("--tls-client-certificate=optional", "--tls-certificate-login=common-name", client_ca=True)
    server.https("PUT", "/api/users/billing", password_hash="", tags="")
    server.https("PUT", "/api/permissions/%2F/billing", configure=".*", write=".*", read=".*")
    server.https("PUT", "/api/queues/%2F/jobs", durable=True)

    def connect(identity):
        domain = proton.SSLDomain(proton.SSLDomain.MODE_CLIENT)
        domain.set_trusted_ca_db(str(server.ca))
        domain.set_peer_authentication(proton.SSLDomain.VERIFY_PEER)
        if identity:
            domain.set_credentials(*map(str, identity.save(server.node.home, "client")), None)
        url = f"amqps://127.0.0.1:{server.amqps_port}"
        return proton.utils.BlockingConnection(url, PATIENCE, ssl_domain=domain, allowed_mechs="EXTERNAL")

    connection, body = connect(issue(CLIENT_CA, "billing")), os.urandom(1 << 20)
    cleanup.callback(connection.close)
    connection.create_sender("/queues/jobs").send(proton.Message(body, user_id=b"billing"))
    assert connection.create_receiver("/queues/jobs").receive().body == body
    (shown,) = server.https("GET", "/api/connections").json()
    assert [shown[key] for key in ("protocol", "user", "auth_mechanism")] == ["AMQP 1-0", "billing", "EXTERNAL"]
    assert shown["ssl"]
    for identity in issue(CLIENT_CA, "nobody"), issue(CA, "billing"), None:
        with pytest.raises(proton.ConnectionException):
            connect(identity)


def test_certificates_are_renewed_without_a_restart(secured):
    server = secured(identity=issue(CA, "expired", days=-1))
    assert "it has expired" in server.node.log
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        server.connect()

    first, second = issue(CA, "first"), issue(CA, "second")
    first.save(server.node.home, "server")
    server.await_logged("reloaded the certificates for clients")
    assert server.shown() == [first.certificate] * 2
    channel = server.connect().channel()

    server.certificate.write_bytes(second.pem)
    server.await_logged("is not the key of")
    assert server.shown() == [first.certificate] * 2

    # As a Windows editor saves it, and put in place as Kubernetes does.
    (server.node.home / "next.key").write_bytes(b"\xef\xbb\xbf" + second.key_pem.replace(b"\n", b"\r\n"))
    (server.node.home / "link").symlink_to("next.key")
    (server.node.home / "link").rename(server.key)
    server.node.signal(signal.SIGHUP)
    wait_until(lambda: server.shown() == [second.certificate] * 2, "the second certificate")
    assert channel.queue_declare("still-open").method.queue == "still-open"


def test_unfit_files_stop_the_start(cluster):
    identity = issue(CA, "server")
    server = Secured(cluster(1, started=False), identity)
    encryption = serialization.BestAvailableEncryption(b"passphrase")
    locked_key = identity.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    for file, contents, complaint in [
        (server.key, CA.key_pem, "is not the key of"),
        (server.key, locked_key, "without a passphrase"),
        (server.certificate, identity.certificate.public_bytes(serialization.Encoding.DER), "no certificate in PEM"),
        (server.certificate, identity.pem + CA.pem[:200], "damaged certificate"),
    ]:
        identity.save(server.node.home, "server")
        file.write_bytes(contents)
        done = quorate(*server.node.argv[1:])
        assert done.returncode == 2 and f"{file} " in done.stderr and complaint in done.stderr
    assert not server.node.data.exists()
