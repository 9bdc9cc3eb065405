"""What Quorate adds to definitions: a check of the whole file, a report, and an export fit for RabbitMQ."""

import codecs
import json
import os

import pytest
from management_support import PASSWORD, depth, eventually, fill, names

pytestmark = [
    pytest.mark.management,
    pytest.mark.skipif(os.environ.get("BROKER_KIND") == "rabbitmq", reason="RabbitMQ neither checks nor reports"),
]


def queue(name, **arguments):
    return {"name": name, "durable": True, "auto_delete": False, "arguments": arguments}


def binding(source, destination):
    return {"source": source, "destination": destination, "destination_type": "queue", "routing_key": ""}


def policy(name, definition, priority=0):
    return {"name": name, "pattern": "", "apply-to": "queues", "definition": definition, "priority": priority}


def import_into(vhost, **sections):
    return vhost.api.post(f"definitions/{vhost}", sections).json()


def mentioning(word, sentences):
    return [sentence for sentence in sentences if word in sentence]


@pytest.mark.parametrize(
    ("section", "entry", "culprit"),
    [
        ("bindings", binding("amq.direct", "absent"), "absent"),
        ("queues", queue("bad", **{"x-max-length": -1}), "x-max-length"),
        ("queues", {"durable": True}, "name"),
        ("queues", queue("bad") | {"durable": "perhaps"}, "durable"),
        ("exchanges", {"name": "bad", "type": "topik"}, "topik"),
        ("policies", policy("bad", {"max-lenght": 1}), "max-lenght"),
        ("permissions", {"user": "absent", "configure": "", "write": "", "read": ""}, "absent"),
        ("users", {"name": "bad", "password_hash": "?"}, "hash"),
        ("parameters", {"component": "vhost-limits", "name": "limits", "value": {"max-cats": 1}}, "max-cats"),
    ],
)
def test_one_bad_entry_is_named_and_nothing_is_imported(api, vhost, section, entry, culprit):
    name = f"new-{vhost.name}"
    definitions = {"vhosts": [{"name": name}], "users": [{"name": name, "password": PASSWORD}], "queues": []}
    definitions["queues"].append(queue("good") | {"vhost": vhost.name})
    definitions.setdefault(section, []).append(entry | {"vhost": name})

    reply = api.request("POST", "definitions", definitions)
    assert reply.status_code == 400
    assert f"{section}[{len(definitions[section]) - 1}]" in reply.json()["reason"]
    assert culprit in reply.json()["reason"]
    for path in (f"vhosts/{name}", f"users/{name}", f"queues/{vhost}/good"):
        assert api.status("GET", path) == 404


def test_what_is_not_implemented_is_skipped_by_name(api, vhost):
    report = import_into(
        vhost,
        parameters=[
            {"component": "shovel", "name": "mover", "value": {"src-uri": "amqp://user:secret@localhost"}},
            {"component": "exchange-delete-in-progress", "name": "passing", "value": True},
            {"component": "federation-upstream", "name": "origin", "value": {}},
        ],
        queues=[queue("amq.journal"), queue("kept")],
        exchanges=[{"name": "dice", "type": "x-random"}],
        bindings=[binding("amq.fanout", "amq.journal"), binding("dice", "kept"), binding("amq.fanout", "kept")],
        queus=[queue("misfiled")],
    )
    counts = {"mover": 1, "origin": 1, "journal": 2, "dice": 2, "queus": 1, "passing": 0, "secret": 0}
    assert {word: len(mentioning(word, report["skipped"])) for word in counts} == counts
    assert names(api.get(f"queues/{vhost}")) == ["kept"]
    assert vhost.publish("", "routed", exchange="amq.fanout")


def test_existing_queue_with_other_settings_is_kept_and_reported(api, vhost):
    vhost.queue("jobs")
    report = import_into(vhost, queues=[queue("jobs", **{"x-max-length": 1})], bindings=[binding("amq.fanout", "jobs")])
    assert len(mentioning("x-max-length", report["skipped"])) == 1
    assert "x-max-length" not in api.get(f"queues/{vhost}/jobs")["arguments"]
    assert vhost.publish("", "routed", exchange="amq.fanout")


def test_mirroring_keys_are_accepted_and_left_out_of_the_export(api, vhost):
    report = import_into(
        vhost, policies=[policy("both", {"ha-mode": "all", "max-length": 5}), policy("only", {"ha-mode": "all"})]
    )
    assert (report["skipped"], len(mentioning("ha-mode", report["warnings"]))) == ([], 2)
    exported = api.get(f"definitions/{vhost}")
    assert [each["definition"] for each in exported["policies"]] == [{"max-length": 5}, {"queue-version": 2}]
    assert len(mentioning("ha-mode", exported["warnings"])) == 2


def test_policy_that_passes_over_queues_is_pointed_out(vhost):
    limit = policy("poison", {"delivery-limit": 3})
    queues = [queue("plain"), queue("other"), queue("replicated", **{"x-queue-type": "quorum"})]
    [warning] = import_into(vhost, policies=[limit], queues=queues)["warnings"]
    assert "'poison'" in warning and "classic" in warning
    assert import_into(vhost, policies=[limit | {"apply-to": "quorum_queues"}])["warnings"] == []


def reach(api, vhost):
    return {each["name"]: (each.get("policy"), each.get("operator_policy")) for each in api.get(f"queues/{vhost}")}


def test_policies_keep_their_reach_through_an_export(api, new_vhost):
    source, target = new_vhost(), new_vhost()
    quorum = {"x-queue-type": "quorum"}
    queues = [queue(f"{name}-{kind}", **(quorum if kind == "q" else {})) for name in "abcd" for kind in "cq"]
    imported = [
        policy("mirrored", {"ha-mode": "all", "max-length": 1}) | {"pattern": "^a"},
        policy("mirrored-all", {"ha-mode": "all", "max-length": 1}) | {"pattern": "^b", "apply-to": "all"},
        policy("retention", {"max-age": "1D", "max-length": 1}, priority=9),
    ]
    ceiling = {"pattern": "^d", "definition": {"delivery-limit": 3}}
    parameters = [{"component": "operator_policy", "name": "ceiling", "value": ceiling}]
    import_into(source, queues=queues, policies=imported, parameters=parameters)
    source.policy("put", "^c", {"delivery-limit": 3})
    api.put(f"operator-policies/{source}/put", ceiling | {"pattern": "^c"})
    expected = dict.fromkeys(names(queues), (None, None)) | {
        "a-c": ("mirrored", None),
        "b-c": ("mirrored-all", None),
        "c-c": ("put", "put"),
        "c-q": ("put", "put"),
        "d-q": (None, "ceiling"),
    }
    assert reach(api, source) == expected

    exported = api.get(f"definitions/{source}")
    assert imported[2] in exported["policies"]
    import_into(target, **exported)
    assert reach(api, target) == expected
    api.put(f"policies/{target}/retention", api.get(f"policies/{target}/retention"))
    assert reach(api, target) == expected


def test_policy_in_an_export_of_the_first_release_reaches_every_type(api, vhost):
    import_into(vhost, product_name="Quorate", queues=[queue("jobs")], policies=[policy("p", {"delivery-limit": 3})])
    assert reach(api, vhost) == {"jobs": ("p", None)}


def test_entries_of_other_virtual_hosts_stay_out(api, vhost, channel):
    vhost.queue("jobs")
    fill(channel, "jobs", 5)
    theirs = {"policies": [policy("cap", {"max-length": 1}) | {"vhost": "other"}]}
    reply = api.request("POST", f"definitions/{vhost}", theirs)
    assert reply.status_code == 400 and "'other'" in reply.json()["reason"]

    queues = [queue("theirs") | {"vhost": "other"}, queue("ours") | {"vhost": vhost.name}]
    [skipped] = import_into(vhost, queues=queues, **theirs)["skipped"]
    assert "2 entries of vhost 'other'" in skipped
    assert (names(api.get(f"queues/{vhost}")), api.get(f"policies/{vhost}")) == (["jobs", "ours"], [])
    assert depth(channel, "jobs") == 5


@pytest.mark.parametrize("document", [{}, {"name": "shop", "files": ["a"]}, {"definitions": {"queues": []}}])
def test_json_without_definitions_is_refused(api, document):
    reply = api.request("POST", "definitions", document)
    assert reply.status_code == 400 and "no definitions" in reply.json()["reason"]


def test_report_names_each_user_whose_password_or_tags_change(api, vhost, remove_later):
    same, password, tags, new = (f"{kind}-{vhost.name}" for kind in ("same", "password", "tags", "new"))
    for name in same, password, tags, new:
        remove_later(f"users/{name}")
    for name in same, password, tags:
        api.put(f"users/{name}", {"password": PASSWORD, "tags": "management,monitoring"})
    user = {"password": PASSWORD, "tags": ["monitoring", "management"]}
    users = [user | {"name": same}, user | {"name": new}, user | {"name": password, "password": "other"}]
    users.append(user | {"name": tags, "tags": "management"})
    before = api.get("definitions")

    forecast = api.post("definitions?dry_run=true", {"users": users}).json()
    assert api.get("definitions") == before
    assert forecast["changed_users"] == [
        {"name": password, "password": True, "tags": False},
        {"name": tags, "password": False, "tags": True},
    ]
    assert [len(mentioning(name, forecast["warnings"])) for name in (same, password, tags, new)] == [0, 1, 1, 0]
    assert api.post("definitions", {"users": users}).json().items() <= forecast.items()
    assert api.login(password, "other").get("whoami")["name"] == password


def test_dry_run_counts_what_would_change_and_be_dropped(api, vhost, channel):
    vhost.queue("jobs")
    vhost.queue("refusing", {"x-overflow": "reject-publish"})
    fill(channel, "jobs", 5)
    file = {"queues": [queue("jobs"), queue("new")], "policies": [policy("cap", {"max-length": 2})]}
    endangered = {"vhost": vhost.name, "name": "jobs", "limits": {"max-length": 2}, "messages": 5, "dropped": 3}
    eventually(
        lambda: api.post(f"definitions/{vhost}?dry_run=true", file).json(),
        {"created": {"queues": 1, "policies": 1}, "changed": {}, "endangered_queues": [endangered]},
    )
    assert api.status("POST", f"definitions/{vhost}?dry_run=1", file) == 400
    assert (depth(channel, "jobs"), api.get(f"policies/{vhost}")) == (5, [])


def test_import_leaves_an_administrator(api):
    users = [{"name": user["name"], "tags": []} for user in api.get("users")]
    reply = api.request("POST", "definitions?dry_run=true", {"users": users})
    assert reply.status_code == 400 and "administrator" in reply.json()["reason"]


def test_tracing_is_never_ignored_silently(api, vhost):
    api.put(f"vhosts/{vhost}", {"tracing": True})
    assert api.get(f"vhosts/{vhost}")["tracing"] is True
    report = api.post("definitions", {"vhosts": [{"name": vhost.name, "tracing": True}]}).json()
    assert len(mentioning("tracing", report["skipped"])) == 1


def test_user_with_a_bad_limit_is_not_made(api, vhost):
    reply = api.request("PUT", f"users/{vhost}", {"password": PASSWORD, "limits": {"max-cats": 1}})
    assert reply.status_code == 400 and "max-cats" in reply.json()["reason"]
    assert api.status("GET", f"users/{vhost}") == 404


def test_outranked_policy_never_touches_a_live_queue_during_an_import(vhost, channel):
    vhost.queue("jobs")
    fill(channel, "jobs", 5)
    idle = [policy(f"idle-{number}", {"max-length": 1}, priority=-1) for number in range(600)]
    import_into(vhost, policies=[*idle, policy("top", {"federation-upstream-set": "all"}, priority=1)])
    fill(channel, "jobs", 1)
    assert depth(channel, "jobs") == 6


def test_queue_limit_below_the_number_of_queues_can_be_restored_and_raised(api, vhost):
    def limit(count):
        return [{"component": "vhost-limits", "name": "limits", "value": {"max-queues": count}}]

    import_into(vhost, parameters=limit(1), queues=[queue("a"), queue("b")])
    assert api.status("POST", f"definitions/{vhost}", {"queues": [queue("c")]}) == 400
    import_into(vhost, parameters=limit(3), queues=[queue("c")])
    assert names(api.get(f"queues/{vhost}")) == ["a", "b", "c"]


def test_plain_password_is_hashed_and_exported_where_rabbitmq_does_not_look(api, vhost, remove_later):
    name = f"user-{vhost.name}"
    remove_later(f"users/{name}")
    api.post("definitions", {"users": [{"name": name, "password": PASSWORD, "tags": "management"}]})
    assert api.login(name).get("whoami")["name"] == name
    exported = api.get("definitions")
    assert PASSWORD not in json.dumps(exported)
    assert len(mentioning(name, exported["warnings"])) == 1

    [user] = (each for each in exported["users"] if each["name"] == name)
    assert (user["password_hash"], user["hashing_algorithm"]) == ("", "rabbit_password_hashing_sha256")
    api.delete(f"users/{name}")
    api.post("definitions", {"users": [user]})
    assert api.login(name).get("whoami")["name"] == name


def test_many_queues_with_awkward_names_survive_a_round_trip(api, new_vhost):
    source, target = new_vhost(), new_vhost(default_queue_type="quorum")
    wanted = [f'{number}/"é\\%2F' for number in range(600)]
    delayed = {"name": "later", "type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}
    bindings = [binding("later", name) for name in wanted]
    import_into(source, queues=[queue(name) for name in wanted], exchanges=[delayed], bindings=bindings)
    exported = api.get(f"definitions/{source}")
    assert (names(exported["queues"]), len(exported["bindings"])) == (sorted(wanted), len(wanted))

    assert import_into(target, **exported) == {"skipped": [], "warnings": []}
    copied = api.get(f"definitions/{target}")
    assert all(copied[section] == exported[section] for section in ("queues", "exchanges", "bindings"))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\n \t" + text.replace(b"  ", b"\t") + b" \n\n",
    ],
    ids=["bom", "crlf", "whitespace"],
)
def test_file_as_editors_save_it(api, vhost, save):
    text = json.dumps({"queues": [queue("bücher")]}, indent=2, ensure_ascii=False).encode()
    assert api.request("POST", f"definitions/{vhost}", files={"file": ("definitions.json", save(text))}).ok
    assert names(api.get(f"queues/{vhost}")) == ["bücher"]
