"""An operator at work, in Chromium, on the real stack."""

import re

from playwright.sync_api import expect

from tests.console.system import agree, answer, finish, page_of, press, refreshes_to
from tests.console.visitor import signed_in
from tests.support.api import CHANNELS, CONCURRENCY, CONFIGS
from tests.support.kafka import event, iccid, unverified
from tests.support.waiting import wait_for

RULES = "/api/admin/polling-alert-rules"
FILE = f"""card_id,ICCID,运营商,通道,手机号,卡状态,实名状态,套餐流量,已用流量
meter-1,{iccid("meter-1")},移动,day,14400000001,正常,已实名,500MB,20MB
meter-2,{iccid("meter-2")},移动,day,14400000002,正常,已实名,500MB,500MB
meter-3,8.98604E+19,移动,day,14400000003,正常,已实名,500MB,0MB
"""


def test_an_operators_day(system, open_console):
    system.sandbox.set_cards({"iccid": iccid(card_id)} for card_id in ("meter-1", "meter-2"))
    page = open_console("operator")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()

    page.get_by_role("navigation").get_by_role("link", name="Import").click()
    page.locator("#file").set_input_files({"name": "cards.csv", "mimeType": "text/csv", "buffer": FILE.encode()})
    press(page, "Check the file")
    expect(page.locator("#summary")).to_contain_text("This import would stop 1 card at once.")
    expect(page.locator(".bad-rows")).to_contain_text("Row 4")
    assert system.api.get("/api/cards", channel="day").data["total"] == 0
    page.get_by_label("Skip the 1 bad row").check()
    press(page, "Import 2 and stop 1")
    expect(page.get_by_role("heading", name="Imported")).to_be_visible()

    wait_for(lambda: system.api.card("meter-2")["network_status"] == 0)
    page.get_by_role("searchbox").fill("14400000002")
    page.keyboard.press("Enter")
    why = page.locator("#why")
    expect(why).to_contain_text("The card is stopped, because its data ran out.")
    expect(why).to_contain_text("It needs more data")

    press(page, "Poll now")
    finish(page, task_type="realname")
    refreshes_to(page.locator("#card_items tbody tr"), re.compile(r"Completed.*Verified\s+Yes", re.S))
    assert system.sandbox.calls(iccid=iccid("meter-2"), kind="realname")

    press(page, "Change limit")
    finish(page, limit_mb="800")
    refreshes_to(why, "The card is online.")
    assert system.sandbox.card(iccid("meter-2"))["status"] == "active"

    system.trip("storm", held=2)
    refreshes_to(page.locator("#banners"), "The stop guard has tripped. 2 stops are held on storm.")
    page.locator("#banners").get_by_role("link").click()
    expect(page.locator("#held tbody tr")).to_contain_text(["Marked as a risk"] * 2)
    press(page, "Release")
    expect(page.get_by_role("dialog")).to_contain_text("This stops up to 2 cards.")
    assert system.stopped("storm") == 3
    finish(page, "Confirm")
    wait_for(lambda: system.stopped("storm") == 5)
    refreshes_to(page.locator("#banners"), re.compile(r"^\s*$"))

    (limit,) = system.api.audit(route="/packages/")
    assert (limit["actor"][:9], limit["summary"]) == ("operator-", {"limit_mb": 800})


def test_an_import_in_chinese_and_a_file_that_is_saved_meanwhile(open_console, errors, tmp_path):
    file = tmp_path / "卡.csv"
    file.write_text(f"卡号,运营商,套餐流量\n{iccid('zh')},移动,500\n", "gbk")
    page = open_console("operator", locale="zh-CN")
    page.goto("/import")
    page.locator("#file").set_input_files(file)
    press(page, "校验文件")
    expect(page.locator(".bad-rows")).to_contain_text("缺少单位")

    file.write_text(f"卡号,运营商,套餐流量\n{iccid('zh')},移动,500MB\n", "gbk")
    press(page, "校验文件")
    expect(page.locator("#summary")).to_have_text("文件在选择后已被修改，请重新选择。")
    assert "ERR_UPLOAD_FILE_CHANGED" in errors.pop()


def test_an_import_asks_again_if_it_would_stop_more_than_it_showed(system, open_console):
    def set_pool(limit_mb, allowance):
        package = {"package_id": "p", "limit_mb": limit_mb, "used_mb": 50}
        system.api.publish(event("device", device_id="well", packages=[package]))
        wait_for(lambda: system.api.device("well")["allowance"] == allowance)

    system.sandbox.set_cards([{"iccid": iccid("late")}])
    header = "card_id,ICCID,carrier,channel,device_id,status,real_name_status"
    file = f"{header}\nlate,{iccid('late')},cmcc,late,well,active,1"
    set_pool(90, "ok")
    page = open_console("operator")
    page.goto("/import")
    page.locator("#file").set_input_files({"name": "cards.csv", "mimeType": "text/csv", "buffer": file.encode()})
    press(page, "Check the file")
    expect(page.locator("#import-it [name=max_stops]")).to_have_value("0")

    set_pool(50, "traffic_exhausted")
    page.locator("#import-it button").click()
    expect(page.locator("#summary")).to_contain_text("The count has risen since you were asked.")
    refused = system.api.request("POST", "/api/import?max_stops=0", file.encode())
    assert (refused.status, refused.data) == (409, {"would_stop": {"traffic_exhausted": 1}})
    assert system.api.get("/api/cards/late").status == 404

    press(page, "Import 1 and stop 1")
    expect(page.get_by_role("heading", name="Imported")).to_be_visible()
    wait_for(lambda: system.stopped("late") == 1)


def test_a_stop_links_to_the_three_answers_behind_it(system, open_console):
    system.add("nameless", channel="names")
    system.sandbox.set_card(iccid("nameless"), verified=False)
    system.api.publish(*unverified("nameless"), event("realname", "nameless", verified=True))
    system.api.publish(*unverified("nameless", 3))
    page = open_console("operator")
    page.goto(page_of("nameless"))

    answers = page.locator(".timeline > li", has_text="Stop sent").get_by_role("link")
    refreshes_to(answers, ["(1 in a row)", "(2 in a row)", "not verified"])
    expect(answers).to_have_count(3)
    answers.nth(1).click()
    expect(page.locator(":target")).to_contain_text("(2 in a row)")
    press(page, "Start")
    finish(page, "Confirm")
    refreshes_to(page.locator("#refusal"), "Start by hand was refused. In the way: No real name")


def test_a_lower_limit_and_leaving_shadow_say_how_many_and_ask(system, open_console):
    system.api.publish(event("device", device_id="hub", packages=[{"package_id": "p", "limit_mb": 90, "used_mb": 50}]))
    system.add("hub-1", "hub-2", channel="pool", device_id="hub", packages=[])
    page = open_console("operator")
    page.goto("/safety")
    press(page, "Enter shadow mode")
    answer(page, channel="pool")
    expect(page.get_by_role("dialog")).to_contain_text("covers 2 cards")

    page.goto(page_of("hub", "device"))
    expect(page.locator("#banners")).to_contain_text("Shadow mode is on. No card on pool")
    press(page, "Change limit")
    answer(page, limit_mb="50")
    expect(page.get_by_role("dialog")).to_contain_text("stops up to 2 cards")
    assert system.api.audit(target="hub/p") == []
    finish(page, "Confirm")

    page.goto("/safety")
    refreshes_to(page.locator("#disagreements tbody tr"), ["hub-1", "hub-2"])
    expect(page.locator("#disagreements tbody tr")).to_have_count(2)
    press(page, "Leave shadow mode")
    assert system.stopped("pool") == 0
    agree(page, "This stops up to 2 cards, and starts up to 0.")
    wait_for(lambda: system.stopped("pool") == 2)


def test_a_bulk_stop_takes_the_ticked_cards_or_else_the_filtered_ones(system, open_console):
    system.add("b1", "b2", "b3", channel="bulk")
    page = open_console("operator")
    page.goto("/cards?channel=bulk")
    with page.expect_download() as export:
        page.get_by_role("link", name="Export CSV").click()
    assert len(export.value.path().read_text().splitlines()) == 1 + 3
    press(page, "Preview a stop")
    expect(page.locator("#tiles")).to_contain_text("of 3 chosen")

    page.goto("/cards?channel=bulk")
    page.get_by_role("checkbox", name="b2").check()
    press(page, "Preview a stop")
    press(page, "Go ahead")
    agree(page, "This stops 1 card.")
    wait_for(lambda: system.api.card("b2")["stop_reason"] == "manual")
    assert system.stopped("bulk") == 1


def test_the_cards_of_ticked_devices_or_of_one_are_exported_and_stopped(system, open_console):
    def exported(control):
        with page.expect_download() as export:
            page.get_by_role(control, name="Export CSV").click()
        return [line.split(",")[0].strip('"') for line in export.value.path().read_text().splitlines()[1:]]

    for name in ("van", "bus", "tram"):
        system.api.publish(event("device", device_id=name))
        system.add(f"{name}-a", f"{name}-b", channel="depot", device_id=name)
        wait_for(lambda name=name: system.api.device(name))
    assert "device_ids: " in signed_in(system.api).post("/do/bulk_stop_devices").text
    page = open_console("operator")
    page.goto("/devices")
    expect(page.get_by_role("button", name="Preview a stop")).to_be_disabled()
    for name in ("van", "bus"):
        page.get_by_role("checkbox", name=name, exact=True).check()
    assert exported("button") == ["bus-a", "bus-b", "van-a", "van-b"]
    press(page, "Preview a stop")
    press(page, "Go ahead")
    agree(page, "This stops 4 cards.")
    wait_for(lambda: system.api.get("/api/cards", channel="depot", network_status=0).data["total"] == 4)
    assert system.stopped("depot") == 4

    page.goto(page_of("van", "device"))
    assert exported("link") == ["van-a", "van-b"]
    press(page, "Preview a start")
    press(page, "Go ahead")
    agree(page, "This starts 2 cards.")
    wait_for(lambda: system.api.get("/api/cards", channel="depot", network_status=1).data["total"] == 4)


def test_forms_keep_what_was_typed_and_change_only_what_was_changed(system, open_console):
    page = open_console("operator")
    page.goto("/configs")
    press(page, "New config")
    answer(page, name="x" * 65, channel="nobody", intervals__carddata="", intervals__realname="7")
    expect(page.get_by_role("alert").filter(has_text="name: String should have at most 64")).to_be_visible()
    finish(page, name="Night")
    (made,) = system.api.get(CONFIGS).data["items"]
    assert (made["channel"], made["carrier"], made["look_ahead"]) == ("nobody", None, True)
    assert made["intervals"] == {"realname": 7, "carddata": None, "card_status": 1800, "package": 3600, "protect": 60}

    press(page, "Edit")
    page.get_by_role("dialog").get_by_label("Enabled").uncheck()
    finish(page, "Save", channel="")
    (changed,) = system.api.get(CONFIGS).data["items"]
    assert changed == made | {"channel": None, "enabled": False, "updated_at": changed["updated_at"]}

    silent = {"name": "Silent", "metric": "dead_letters", "threshold": 5, "receivers": []}
    rule = f"{RULES}/{system.api.post(RULES, silent).expect(200)['id']}"
    page.goto("/alerts")
    press(page.locator("#rules tr", has_text="Silent"), "Edit")
    finish(page, "Save", threshold="6.5")
    assert (silent | {"threshold": 6.5}).items() <= system.api.get(rule).data.items()

    page.goto("/channels")
    press(page.locator("#concurrency tr", has_text="Usage"), "Change limit")
    finish(page, "Save", max_concurrency="12")
    assert system.api.get(f"{CONCURRENCY}/carddata").data["max_concurrency"] == 12


def test_the_other_forms_send_what_they_show(system):
    api, visitor = system.api, signed_in(system.api)
    system.add("f1", "f2", channel="forms")

    def do(action, **fields):
        reply = visitor.post(f"/do/{action}", **fields)
        assert (reply.status, 'role="alert"' in reply.text) == (200, False), reply.text
        return reply.text

    do("exempt_card", target="f1", until="2099-01-01T08:00")
    wait_for(lambda: api.card("f1")["exempt_until"] == "2099-01-01T00:00:00Z")
    do("unexempt_card", target="f1")
    do("limit_card", target=["f1", "p1"], limit_mb="")
    wait_for(lambda: (state := api.card("f1"))["packages"][0]["limit_mb"] is None and not state["exempt_until"])
    assert "stops up to 1 card" in do("correct_card", target="f2", package_id="p1", used_mb="100", reading_mb="")

    do("add_channel", target="a/b", batch_size="5", requests_per_s="0.5", cycle_day="")
    assert api.get(f"{CHANNELS}/a%2Fb").data.items() >= {"batch_size": 5, "requests_per_s": 0.5}.items()
    assert "This polls 2 cards." in do("poll_matching", task_type="carddata", channel="forms", carrier="", limit="")
    do("add_raise", channel="forms", kind="", stops="70", ends_at="", agreed="70")
    assert [(each["kind"], each["stops"]) for each in api.get("/api/admin/guard/raises").data["items"]] == [(None, 70)]

    do("add_receiver", name="ops", kind="feishu", url=f"{system.sandbox.url}/key", secret="hush")
    assert "hush" not in visitor.post("/ask/edit_receiver", target="1").text + visitor.get("/audit").text
    do("edit_receiver", target="1", name="night", url="", secret="")
    kept = api.get("/api/admin/polling-alert-receivers/1").data
    assert (kept["name"], kept["signed"], kept["enabled"]) == ("night", True, False)

    system.kafka.publish(event("card_status", "f3", status="active"))
    (letter,) = wait_for(lambda: api.get("/api/admin/dead-letters", card_id="f3").data["items"])
    system.add("f3", channel="forms")
    assert "This sends 1 event again" in do("redrive", ids=letter["id"])
    assert "Sent again: 1." in do("redrive", ids=letter["id"], agreed="1")


def test_a_task_shows_its_progress_and_its_failures(system, open_console):
    system.add("t1", channel="tasks")
    page = open_console("operator")
    page.goto("/tasks")
    press(page, "Poll a list of cards")
    answer(page, card_ids="t1\t\nmissing\n")
    refreshes_to(page.locator("#tiles"), re.compile(r"Completed.*Cards\s*2.*Succeeded\s*1", re.S))
    expect(page.locator("#failed")).to_contain_text("missing")


def test_the_keyboard_is_enough_and_a_refresh_leaves_it_alone(system, open_console):
    system.add("keys", channel="keys")
    page = open_console("operator")
    page.keyboard.press("/")
    page.keyboard.type(f"{iccid('keys')[-8:]}\n")
    page.wait_for_url(page_of("keys"))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for _ in ("Cards", "Poll now", "Exempt", "Stop"):
        page.keyboard.press("Tab")
    stop = page.get_by_role("button", name="Stop")
    system.api.publish(event("card", "keys", msisdn="14400000077"))
    refreshes_to(page.locator("#details"), "14400000077")
    expect(stop).to_be_focused()

    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Go back")).to_be_focused()
    page.keyboard.press("Escape")
    expect(stop).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("This stops 1 card.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    wait_for(lambda: system.stopped("keys") == 1)

    page.goto("/priority-items")
    typed = page.locator(".filters [name=card_id]")
    typed.fill("half a th")
    system.api.prioritise("keys")
    refreshes_to(page.locator("#items"), "keys")
    expect(typed).to_be_focused()
    expect(typed).to_have_value("half a th")
