"""Wrong wall clocks expire nothing and stop no timer, and an outage is nobody's silence."""

import datetime
import signal
import time

import pytest

from faultkit.clock import DAY, WallClock
from faultkit.waiting import wait_until
from operating import api_of

HOUR = 3_600_000
# Four declarations in a row share a shard, so this many rounds of four reach every shard of three nodes.
ROUNDS = 12
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}


def depth(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def let_pass(milliseconds):
    """The fault is that this much time passes."""
    time.sleep(milliseconds / 1000)


def fill_every_shard(channel):
    for i in range(ROUNDS):
        channel.queue_declare(f"lasting{i}", durable=True, arguments={"x-message-ttl": HOUR, "x-expires": HOUR})
        channel.queue_declare(f"brief{i}", durable=True, arguments={"x-message-ttl": 50, **TO_DEAD})
        channel.queue_declare(f"padding{i}", durable=True)
        channel.queue_declare(f"more-padding{i}", durable=True)
        channel.basic_publish("", f"lasting{i}", b"good for an hour")
    channel.queue_declare("dead", durable=True)


def run_a_timer_in_every_shard(channel):
    """Returns the times that the dead letters show."""
    for i in range(ROUNDS):
        channel.basic_publish("", f"brief{i}", b"soon dead")
    wait_until(lambda: depth(channel, "dead") == ROUNDS, "every timer to run")
    deaths = [channel.basic_get("dead", auto_ack=True)[1].headers["x-death"][0] for _ in range(ROUNDS)]
    return [death["time"].replace(tzinfo=datetime.timezone.utc).timestamp() for death in deaths]


def assert_nothing_expired(channel):
    assert [depth(channel, f"lasting{i}") for i in range(ROUNDS)] == [1] * ROUNDS


def test_one_wrong_clock_of_three_is_named_and_does_no_harm(cluster, connect):
    bed = cluster(started=False)
    healthy, _, wrong = bed.nodes
    clock = WallClock(wrong)
    bed.start(*bed.nodes)
    channel = connect(healthy)
    fill_every_shard(channel)

    def clock_problems():
        problems = api_of(healthy).get("health/cluster")["problems"]
        return [problem["text"] for problem in problems if "clock" in problem["text"]]

    for error, words in (DAY, "ahead of"), (-DAY, "behind"):
        clock.set_error(error)
        wait_until(lambda: any(wrong.name in text and words in text for text in clock_problems()), "it to be named")
        assert all(abs(died - time.time()) < 600 for died in run_a_timer_in_every_shard(channel))
        assert_nothing_expired(channel)
    assert f"the wall clock of {wrong.name} is 86400 s ahead of the others" in healthy.log
    clock.set_error(0)
    wait_until(lambda: not clock_problems(), "the clocks to agree")
    run_a_timer_in_every_shard(channel)


def test_a_lone_node_needs_no_wall_clock_while_it_runs_or_restarts(cluster, connect):
    bed = cluster(1, started=False)
    [node] = bed.nodes
    clock = WallClock(node)
    bed.start(node)
    channel = connect(node)
    fill_every_shard(channel)
    channel.queue_declare("transient", arguments={"x-message-ttl": HOUR})
    channel.basic_publish("", "transient", b"good for an hour")

    clock.set_error(DAY)
    wait_until(lambda: min(run_a_timer_in_every_shard(channel)) > time.time() + DAY / 2, "the clock to jump")
    assert_nothing_expired(channel)
    assert depth(channel, "transient") == 1
    for error in 2 * DAY, -DAY:
        node.kill()
        clock.set_error(error)
        bed.start(node)
        channel = connect(node)
        run_a_timer_in_every_shard(channel)
        assert_nothing_expired(channel)


@pytest.mark.parametrize("size, outage", [(1, "stop"), (1, "freeze"), (3, "kill")])
def test_an_outage_ages_messages_and_is_no_disuse_of_a_queue(cluster, connect, size, outage):
    idle_limit = 6000
    bed = cluster(size)
    channel = connect(bed.nodes[0])
    channel.queue_declare("perishable", durable=True, arguments={"x-message-ttl": idle_limit})
    channel.basic_publish("", "perishable", b"stale")
    channel.queue_declare("jobs", durable=True, arguments={"x-expires": idle_limit})
    channel.basic_publish("", "jobs", b"kept")

    for node in bed.nodes:
        {"stop": bed.terminate, "kill": bed.kill, "freeze": lambda each: each.signal(signal.SIGSTOP)}[outage](node)
    let_pass(idle_limit + 500)
    if outage == "freeze":
        bed.nodes[0].signal(signal.SIGCONT)
    else:
        bed.start(*bed.nodes)

    channel = connect(bed.nodes[0])
    assert channel.basic_get("jobs", auto_ack=True)[2] == b"kept"
    assert channel.basic_get("perishable")[0] is None


def test_a_queue_still_expires_after_a_restart(cluster, connect):
    bed = cluster(1)
    [node] = bed.nodes
    connect(node).queue_declare("forgotten", durable=True, arguments={"x-expires": 1500})
    node.kill()
    bed.start(node)
    wait_until(lambda: api_of(node).get("queues") == [], "the queue to expire")


def test_a_pause_is_not_held_against_a_consumer(cluster, connect):
    timeout = 4000
    bed = cluster(1)
    [node] = bed.nodes
    channel = connect(node)
    channel.queue_declare("work", durable=True, arguments={"x-consumer-timeout": timeout})
    channel.basic_publish("", "work", b"slow")
    delivery, _, _ = next(channel.consume("work"))

    node.signal(signal.SIGSTOP)
    let_pass(timeout + 1500)
    node.signal(signal.SIGCONT)
    let_pass(1500)
    channel.basic_ack(delivery.delivery_tag)
    assert depth(channel, "work") == 0
    assert "timed out" not in node.log
