"""`quorate migrate`, from a real RabbitMQ."""

import random
import re
import signal
import subprocess

import pika
import pytest

from cluster import quorate_binary
from conformance.management.management_support import eventually
from faultkit.testbed import quorate
from faultkit.waiting import wait_until

from .applications import Shop
from .sites import PASSWORD, numbered

BACKLOG = 3000
# A crossing holds this many, and there is one each way.
MOST_IN_FLIGHT = 2 * 1000


class Migration:
    def __init__(self, old, new):
        self.old, self.new = old, new
        self.rabbitmq = old.node.http_url

    def arguments(self, step, *more):
        return ["migrate", step, self.rabbitmq, "--url", self.new.node.http_url, "--vhost", self.old.name, *more]

    def run(self, *words):
        done = quorate(*self.arguments(*words))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *words):
        done = quorate(*self.arguments(*words))
        assert done.returncode == 1
        return done.stderr

    def begin(self, *words):
        return subprocess.Popen([quorate_binary(), *self.arguments(*words)], stdout=subprocess.DEVNULL)

    def phase(self):
        return next((link["phase"] for link in self.new.links() if link["type"] == "migration"), None)

    def kill_runner(self):
        name = self.new.await_link("running")["node"]
        runner = next(node for node in self.new.bed.nodes if node.name == name)
        self.new.bed.kill(runner)
        return runner

    def assert_nothing_is_left(self):
        for side in self.old, self.new:
            names = side.names("queues") | side.names("exchanges") | {user["name"] for user in side.api.get("users")}
            assert not [name for name in names if "quorate.bridge" in name]
        assert self.phase() is None


@pytest.fixture
def migration(site):
    return Migration(site("rabbitmq"), site("quorate", 3))


def make_backlog(site):
    """Returns what a consumer of RabbitMQ gets for its first message."""
    site.vhost.queue("backlog", {"x-max-priority": 5})
    site.vhost.queue("doomed", {"x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "dead"})
    site.vhost.bind("amq.direct", "backlog", "dead")
    site.fill("backlog", numbered(BACKLOG))
    channel = site.channel()
    properties = pika.BasicProperties(
        delivery_mode=2, priority=4, user_id="guest", message_id="m", timestamp=17, headers={"tree": {"leaf": [1]}}
    )
    channel.basic_publish("", "doomed", b"urgent", properties)
    channel.basic_reject(channel.basic_get("doomed")[0].delivery_tag, requeue=False)
    site.await_depth("backlog", BACKLOG + 1)
    # RabbitMQ writes a dead letter to its disk only with the next message that it must confirm.
    channel.basic_publish("", "backlog", b"confirmed", properties)
    method, properties, body = channel.basic_get("backlog")
    channel.connection.close()
    assert properties.headers["x-death"][0]["reason"] == "rejected"
    return method.exchange, method.routing_key, properties, body


def check_backlog(site, first):
    method, properties, body = site.take("backlog", 2)[0]
    assert (method.exchange, method.routing_key, properties, body) == first
    return site.bodies("backlog", site.depth("backlog"))


@pytest.mark.parametrize("seed", [1, 2])
def test_applications_move_one_by_one_and_notice_nothing(migration, cleanup, seed):
    first = make_backlog(migration.old)
    shop = Shop(migration.old, cleanup)
    shop.await_progress()
    migration.run("bridge")
    order = random.Random(seed).sample(shop.applications, len(shop.applications))
    for application in order[:-1]:
        application.move(migration.new)
        shop.await_progress()
    assert "still on RabbitMQ" in migration.refusal("finish")
    order[-1].move(migration.new)
    shop.await_progress()

    assert re.search(rf"backlog +{BACKLOG + 2} +{BACKLOG + 2} +0\n", migration.run("finish"))
    migration.assert_nothing_is_left()
    shop.await_progress()
    assert (shop.close(), shop.failures()) == (0, {})
    assert check_backlog(migration.new, first) == numbered(BACKLOG)
    assert "nothing left" in migration.run("finish")


def test_kills_of_either_side_and_of_the_command_lose_nothing(migration, cleanup):
    old, new = migration.old, migration.new
    first = make_backlog(old)
    shop = Shop(old, cleanup)
    with migration.begin("bridge") as command:
        wait_until(lambda: "work" in new.names("queues"), "the copy to begin")
        command.kill()
    migration.run("bridge")
    for number, application in enumerate(random.Random(3).sample(shop.applications, len(shop.applications))):
        application.move(new)
        if number == 3:
            new.bed.start(migration.kill_runner())
        if number == 6:
            old.bed.kill(old.node)
            old.bed.start(*old.bed.nodes)
            assert old.depth("backlog") == BACKLOG + 2
        shop.await_progress()

    with migration.begin("finish") as command:
        wait_until(lambda: migration.phase() != "bridging", "the finish to begin")
        command.kill()
    runner = migration.kill_runner()
    migration.run("finish")
    new.bed.start(runner)
    migration.assert_nothing_is_left()
    shop.await_progress()
    assert shop.close() <= MOST_IN_FLIGHT
    assert set(check_backlog(new, first)) >= set(numbered(BACKLOG))


def test_the_bridge_goes_on_while_any_node_of_rabbitmq_is_dead(site, cleanup):
    migration = Migration(old := site("rabbitmq", 3), new := site())
    shop = Shop(old, cleanup)
    migration.run("bridge")
    for application in shop.applications[1::2] + shop.applications[-2:]:
        application.move(new)
    shop.await_progress()
    for node in old.bed.nodes:
        old.bed.kill(node)
        shop.await_progress()
        old.bed.start(node)
    for application in shop.applications:
        application.move(new)
    migration.run("finish")
    migration.assert_nothing_is_left()
    assert shop.close() <= MOST_IN_FLIGHT


def test_an_undo_gives_everything_back(migration, cleanup):
    old, new = migration.old, migration.new
    new.vhost.queue("early")
    new.fill("early", numbered(500))
    shop = Shop(old, cleanup)
    migration.run("bridge")
    for application in shop.applications:
        application.move(new)
    shop.await_progress()
    assert "still on Quorate" in migration.refusal("undo")
    for application in shop.applications:
        application.move(old)
    shop.await_progress()

    migration.run("undo")
    migration.assert_nothing_is_left()
    assert (shop.close(), shop.failures()) == (0, {})
    assert old.bodies("early", 500) == numbered(500)
    assert [queue["messages"] for queue in new.api.get(f"queues/{new.vhost}")] == [0] * 5


def test_a_check_changes_nothing_and_a_copy_starts_no_link(site):
    migration = Migration(old := site("rabbitmq"), new := site())
    old.vhost.queue("jobs", {"x-message-ttl": 600_000})
    old.vhost.queue("journal", {"x-queue-type": "stream"})
    old.fill("jobs", numbered(10))
    old.shovel(old, old, src_queue="in", dest_queue="out")
    client = old.channel()
    client.queue_declare("fleeting", durable=True, auto_delete=True)
    eventually(lambda: old.api.get(f"queues/{old.vhost}/jobs"), {"messages": 10})
    wait_until(lambda: "Pika" in migration.run("status"), "RabbitMQ to list its client")

    before = new.api.get("definitions")
    report = migration.run("check")
    for part in "10 messages", "AMQP 0-9-1", "Pika", "it is a stream", "time to live", "links start":
        assert part in report
    assert new.api.get("definitions") == before

    for _ in range(2):
        migration.run("copy")
        assert new.names("queues") == {"jobs", "journal", "in", "out"}
        new.await_link("paused")
    assert new.api.login("linker", PASSWORD).get("whoami")["tags"] == ["policymaker"]
    assert "Run bridge first" in migration.refusal("finish")
    assert old.depth("jobs") == 10


def test_all_virtual_hosts_move_for_an_administrator_without_rights(site):
    old, new = site("rabbitmq"), site()
    old.vhost.queue("jobs")
    old.fill("jobs", numbered(10))
    old.api.put("users/boss", {"password": "pass word", "tags": "administrator"})
    arguments = old.node.http_url.replace("//", "//boss:pass%20word@"), "--url", new.node.http_url
    assert quorate("migrate", "bridge", *arguments).returncode == 0
    assert {link["vhost"] for link in new.api.get("links")} == {"/", old.name}
    client = new.channel()
    queue = client.queue_declare("", exclusive=True).method.queue
    wait_until(lambda: f"quorate.bridge.{queue}" in old.names("queues"), "a stand-in")

    done = quorate("migrate", "finish", *arguments)
    assert done.returncode == 0, done.stderr
    Migration(old, new).assert_nothing_is_left()
    assert new.bodies("jobs", 10) == numbered(10)


def test_mistakes_are_named_and_leave_nothing(site):
    migration = Migration(old := site("rabbitmq"), new := site())
    assert "not an administrator" in quorate(
        "migrate", "check", old.node.http_url.replace("//", "//linker:s3cr3t%2F%40word@"), "--url", new.node.http_url
    ).stderr
    assert "--rabbitmq-user" in migration.refusal("check", "--rabbitmq-user", "nobody")
    assert "--amqp" in migration.refusal("bridge", "--amqp", "http://127.0.0.1")

    with migration.begin("bridge", "--amqp", new.uris()[0].rpartition("/")[0]) as command:
        new.await_link("failing", "it is this cluster")
        command.kill()
    migration.run("undo")
    migration.assert_nothing_is_left()

    migration.run("bridge")
    rival = Migration(old, site())
    wait_until(lambda: old.api.get(f"vhosts/{old.vhost}/connections"), "RabbitMQ to list the bridge")
    assert "another cluster" in rival.refusal("bridge")
    migration.run("undo")


def test_a_rabbitmq_that_is_gone_can_be_abandoned(site):
    old, new = site("rabbitmq"), site()
    old.vhost.queue("jobs")
    Migration(old, new).run("bridge")
    old.bed.kill(old.node)
    new.await_link("failing")
    new.fill("jobs", numbered(100))
    done = quorate("migrate", "abandon", "--url", new.node.http_url)
    assert done.returncode == 0, done.stderr
    assert new.names("queues") == {"jobs"}
    assert new.bodies("jobs", 100) == numbered(100)


def test_abandoning_a_blocked_rabbitmq_keeps_what_was_on_its_way(site, cleanup):
    old, new = site("rabbitmq"), site()
    old.vhost.queue("jobs")
    Migration(old, new).run("bridge")
    old.node.signal(signal.SIGSTOP)
    cleanup.callback(old.node.signal, signal.SIGCONT)
    new.fill("jobs", numbered(100))
    eventually(new.links, [{"held": 100}])
    unfinished = new.connect().channel()
    unfinished.tx_select()
    unfinished.basic_publish("", "jobs", b"late")
    unfinished.queue_declare("jobs", passive=True)

    assert quorate("migrate", "abandon", "--url", new.node.http_url).returncode == 0
    assert new.bodies("jobs", 100) == numbered(100)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="migration has ended"):
        unfinished.tx_commit()


def test_what_rabbitmq_refuses_is_routed_by_quorate(site):
    migration = Migration(old := site("rabbitmq"), new := site("quorate", 1, "--max-message-size", "32MiB"))
    old.vhost.queue("jobs")
    migration.run("bridge")
    channel = new.channel()
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "fanout"})
    channel.exchange_bind("later", "amq.fanout")
    channel.queue_bind("jobs", "later")
    sent = [("", b"before"), ("later", b"direct"), ("amq.fanout", b"through"), ("", bytes(17 << 20)), ("", b"after")]
    for exchange, body in sent:
        channel.basic_publish(exchange, "jobs", body)
    assert sorted(new.bodies("jobs", len(sent))) == sorted(body for _, body in sent)

    migration.run("finish")
    migration.assert_nothing_is_left()


def test_nothing_that_a_client_deletes_or_names_loses_messages(site):
    migration = Migration(old := site("rabbitmq"), new := site())
    new.vhost.queue("special", {"x-delivery-limit": 3})
    new.fill("special", numbered(5))
    migration.run("bridge")
    with new.connect() as connection:
        channel = connection.channel()
        for name in "used", "spare":
            channel.queue_declare(name, durable=True)
        new.fill("used", numbered(5))
        wait_until(lambda: {"used", "spare"} <= old.names("queues"), "RabbitMQ to have both")
        old.await_depth("used", 5)
        for name in "used", "spare":
            channel.queue_delete(name, if_empty=True)
    wait_until(lambda: "spare" not in old.names("queues"), "RabbitMQ to lose the empty one")
    assert old.depth("used") == 5

    migration.run("undo")
    assert new.bodies("special", 5) == numbered(5)
