import pytest
from pydantic import TypeAdapter

from schemas.api import Card, CardEntry, Device
from tests.projector.changes import AT, card_change, device_change
from tests.support.api import path_of
from tests.support.waiting import wait_for

ODD_ONE = {
    "iccid": "898600A2345678900009", "msisdn": "13800000000", "imei": "490154203237518", "device_id": "电表/1",
    "carrier": "o'hare", "category": "industry", "realname_policy": "none", "stop_reason": "risk",
    "allowance": "no_package", "real_name_status": 0, "network_status": 0, "risk": True, "standalone": True,
}  # fmt: skip


@pytest.fixture(scope="module")
def listed(api, changes):
    """Five cards on a channel of their own. The last differs in every filter, after a change."""
    changes.write(*(card_change(f"list-{number}", channel="listed") for number in range(5)))
    wait_for(lambda: len(ids(api)) == 5)
    changes.write(card_change("list-4", 2, "updated", channel="listed", **ODD_ONE))
    wait_for(lambda: api.card("list-4")["version"] == 2)


def ids(api, **query):
    return [card["card_id"] for card in api.get("/api/cards", channel="listed", **query).expect(200)["items"]]


@pytest.mark.parametrize(("name", "value"), ODD_ONE.items())
def test_each_filter(api, listed, name, value):
    assert ids(api, **{name: value}) == ["list-4"]


def test_the_cards_of_several_devices(api, changes):
    devices = {"of-a": "a,b", "of-b": "b", "of-c": "a"}
    changes.write(*(card_change(card_id, device_id=device_id) for card_id, device_id in devices.items()))
    wait_for(lambda: all(map(api.card, devices)))

    page = api.get("/api/cards?device_ids=a,b&device_ids=b&device_ids=none").expect(200)
    assert ([card["card_id"] for card in page["items"]], page["total"]) == (["of-a", "of-b"], 2)


def test_filters_combine_and_read_values_as_events_do(api, listed):
    assert ids(api, risk="true", network_status=1) == []
    assert ids(api, stop_reason="") == ["list-0", "list-1", "list-2", "list-3"]
    assert ids(api, iccid=" 898600a2345678900009") == ["list-4"]


@pytest.mark.parametrize(
    "q", ["list-4", "898600a2345678900009", " 78900009 ", "0009", "13800000000", "490154203237518"]
)
def test_a_free_search(api, listed, q):
    assert ids(api, q=q) == ["list-4"]


def test_only_the_end_of_an_iccid_matches(api, listed):
    assert ids(api, iccid="a2345678900009") == ["list-4"]
    for query in ({"iccid": "898600A2"}, {"iccid": "98600A2345678900009"}, {"q": "009"}, {"q": "%0009"}, {"q": "____"}):
        assert ids(api, **query) == []


def test_labels_and_unknown_statuses(api, changes):
    changes.write(
        card_change("tag-1", carrier="tagged", labels=["电表", "a,b"], network_status=None),
        card_change("tag-2", carrier="tagged", labels={"客户": "电表"}, real_name_status=None),
        card_change("tag-3", carrier="tagged", labels=["old"]),
    )

    def found(**query):
        return [card["card_id"][-1] for card in api.get("/api/cards", carrier="tagged", **query).expect(200)["items"]]

    wait_for(lambda: found() == ["1", "2", "3"])
    assert [found(label=label) for label in ("电表", "a,b", "客户", "客户=电表", "a")] == [
        list("12"),
        *map(list, "122"),
        [],
    ]
    assert (found(network_status="unknown"), found(real_name_status="unknown")) == (["1"], ["2"])
    changes.write(card_change("tag-3", 2, "updated", carrier="tagged", labels=["new"]))
    wait_for(lambda: (found(label="new"), found(label="old")) == (["3"], []))


def test_paging(api, listed):
    pages = [api.get("/api/cards", channel="listed", page=page, page_size=3).expect(200) for page in (1, 2, 3)]

    assert [[card["card_id"][-1] for card in page["items"]] for page in pages] == [["0", "1", "2"], ["3", "4"], []]
    assert pages[2] == {"items": [], "total": 5, "page": 3, "page_size": 3}


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ("page=0", 422, "page: "),
        ("page=" + "9" * 30, 422, "page: "),
        ("page_size=1001", 422, "page_size: "),
        ("page_size=NaN", 422, "page_size: "),
        ("network_status=2", 422, "network_status: "),
        ("iccid=009", 422, "iccid: "),
        ("risk=maybe", 422, "risk: "),
        ("stop_reason=bored", 422, "stop_reason: "),
        ("carrier=a%00b", 422, "carrier: Input should have no control characters"),
        ("carier=cmcc", 422, "carier: "),
        ("%00=1", 422, "\0: "),
        ("carrier=a&carrier=b", 422, "carrier: Input should be given once"),
        ("device_ids=", 422, "device_ids"),
        ("carrier=%ff", 400, "The query should be"),
    ],
)
def test_a_bad_query(api, query, status, message):
    reply = api.get(f"/api/cards?{query}")

    assert reply.status == status
    assert reply.msg.startswith(message)


@pytest.mark.parametrize("subject_id", ["a/timeline", "100%", "%2F", " a+b ", "物联卡？#", "卡" * 64])
def test_any_id_works_in_a_path_and_a_card_may_share_it_with_a_device(api, changes, event_log, subject_id):
    card, device = card_change(subject_id, 3), device_change(subject_id, 8)
    changes.write(card, device)

    assert wait_for(lambda: api.card(subject_id)) == card["state"] | {"version": 3, "updated_at": AT}
    assert wait_for(lambda: api.device(subject_id)) == device["state"] | {"version": 8, "updated_at": AT}
    assert [entry["version"] for entry in api.timeline(subject_id, "devices")] == [8]
    before = event_log.ends()
    stop, start = api.act("stop", subject_id), api.act("start", subject_id, "devices")
    manual = {"type": "manual", "actor": "admin"}
    assert event_log.since(before) == [
        (subject_id, manual | {"event_id": stop, "card_id": subject_id, "action": "stop"}),
        (subject_id, manual | {"event_id": start, "device_id": subject_id, "action": "start"}),
    ]


@pytest.mark.parametrize(("encoded", "status"), [("a%00b", 422), ("%0A", 422), ("x" * 65, 422), ("%ff", 400)])
def test_a_bad_id(api, encoded, status):
    for reply in (api.get(f"/api/cards/{encoded}"), api.post(f"/api/cards/{encoded}/stop")):
        assert reply.status == status
        assert reply.msg.startswith("card_id: ")


@pytest.mark.parametrize("subject", ["card", "device"])
def test_what_is_not_registered(api, event_log, subject):
    event_log.mark_processed()
    path = path_of("ghost", f"{subject}s")

    for reply in (api.get(path), api.get(f"{path}/timeline"), api.post(f"{path}/stop"), api.post(f"{path}/start")):
        assert (reply.status, reply.code) == (404, 1004)
        assert reply.msg == f"{subject}_id: no {subject} 'ghost' is registered"


def test_the_timeline_is_newest_first_and_outlives_the_card(api, changes):
    sent = card_change("told", 2, "command_sent") | {"cause": "e4", "detail": {"action": "stop", "reason": "risk"}}
    changes.write(card_change("told"), sent, card_change("told", 3, "removed"))

    entries = wait_for(lambda: len(entries := api.timeline("told")) == 3 and entries)
    assert [entry["kind"] for entry in entries] == ["removed", "command_sent", "registered"]
    second = api.get("/api/cards/told/timeline", page=2, page_size=1).expect(200)
    assert (second["total"], second["items"][0] | {"card_id": "told"}) == (3, sent)
    assert api.get("/api/cards/told").status == 404
    TypeAdapter(list[CardEntry]).validate_python(entries)


def test_lists_have_the_documented_shape(api, changes, listed):
    changes.write(device_change("pool", allowance="traffic_exhausted"), device_change("lax", realname_policy="none"))

    def devices(**query):
        return TypeAdapter(list[Device]).validate_python(api.get("/api/devices", **query).expect(200)["items"])

    wait_for(lambda: [device["device_id"] for device in devices(allowance="traffic_exhausted")] == ["pool"])
    wait_for(lambda: [device["device_id"] for device in devices(realname_policy="none")] == ["lax"])
    assert TypeAdapter(list[Card]).validate_python(api.get("/api/cards").expect(200)["items"])
