"""Sessions, CSRF and confirmations, as a script or another site would meet them. No browser is needed."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from api.console.pages import PAGES
from tests.api.conftest import api, changes, other_api, own_variables, roles, shared_env  # noqa: F401
from tests.console.visitor import Visitor, signed_in
from tests.projector.changes import card_change, device_change
from tests.support.api import TOKENS, Api
from tests.support.sql import query
from tests.support.waiting import wait_for

# ruff: noqa: F811 - pytest finds the fixtures above by these names

CHINESE = {"Accept-Language": "zh-CN"}


def test_a_new_installation_has_every_page_even_without_redis(api, stack):
    visitor, paths = signed_in(api), [page.path for page in PAGES if page.group]
    assert "No cards yet" in visitor.get("/").text
    assert [path for path in paths if "notice bad" in visitor.get(path, **CHINESE).text] == []

    stack.redis.stop()
    try:
        pages = [visitor.get(path) for path in paths]
    finally:
        stack.redis.start()
    assert {(page.status, "The stop guard cannot be read." in page.text) for page in pages} == {(200, True)}


def test_the_cookie_is_new_guarded_and_no_token(api):
    visitor = Visitor(api)
    planted = visitor.cookie
    plain = visitor.sign_in(token=api.token).headers["Set-Cookie"]
    secure = Visitor(api).sign_in(token=api.token, headers={"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]

    assert {"HttpOnly", "SameSite=lax"} <= set(plain.split("; "))
    assert ("Secure" in plain, "Secure" in secure, api.token in plain) == (False, True, False)
    assert visitor.get("/", Cookie=planted).status == 303
    assert visitor.get("/api/me").status == Api(api.url, visitor.cookie.partition("=")[2]).get("/api/me").status == 401
    policy = visitor.get("/").headers["Content-Security-Policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_wrong_tokens_and_publishers_stay_out(api):
    for token in ("", "wrong", "swt_" + "é" * 43, api.as_role("publisher").token):
        visitor = Visitor(api)
        assert visitor.sign_in(token=token).status == 403
        assert visitor.get("/cards?q=1").headers["Location"] == "/sign-in?next=%2Fcards%3Fq%3D1"


@pytest.mark.parametrize("wanted", ["//evil.test", "https://evil.test/", "/\\evil.test", "/cards/../..//evil.test"])
def test_signing_in_leads_only_to_our_pages(api, wanted):
    def lands(destination):
        return Visitor(api).sign_in(f"/sign-in?{urlencode({'next': destination})}", token=api.token).headers["Location"]

    assert (lands(wanted), lands("/card?id=a%2Fb")) == ("/", "/card?id=a%2Fb")


def test_a_session_works_in_any_process_until_it_ends(api, other_api, shared_env):
    leaving, revoked, old = signed_in(api), signed_in(api, api.as_role("viewer", "gone").token), signed_in(api)
    for visitor in (leaving, revoked, old):
        visitor.api = Api(other_api.url, "")
        assert visitor.get("/devices").status == 200

    leaving.post("/sign-out")
    api.delete(f"{TOKENS}/gone").expect(200)
    api.as_role("admin", "gone")
    assert [visitor.get("/devices").status for visitor in (leaving, revoked, old)] == [303, 303, 200]
    query(shared_env, "UPDATE console_sessions SET expires_at = now()")
    assert old.get("/devices").status == 303


def test_a_revoked_token_cannot_sign_in_as_the_next_holder_of_its_name(api, other_api):
    old, visitor = api.as_role("viewer", "rotated").token, Visitor(other_api)
    Api(other_api.url, old).get("/api/me").expect(200)
    api.delete(f"{TOKENS}/rotated").expect(200)
    new = api.as_role("admin", "rotated").token

    assert visitor.sign_in(token=old).status == 403
    assert visitor.sign_in(token=new).status == 303


def test_a_link_works_once_across_processes_and_expires(api, other_api, shared_env):
    def code():
        return api.post("/api/admin/sign-in-links").expect(200)["path"].partition("#")[2]

    raced, late = code(), code()
    assert Visitor(api).get("/", Cookie=f"simwarden_session={raced}").status == 303
    with ThreadPoolExecutor(6) as pool:
        visitors = [Visitor(each) for each in (api, other_api) * 3]
        assert sorted(pool.map(lambda visitor: visitor.sign_in(code=raced).status, visitors)) == [303] + [403] * 5
    query(shared_env, "UPDATE console_sessions SET expires_at = now() WHERE is_link")
    assert Visitor(api).sign_in(code=late).status == 403
    assert raced not in str(api.audit())


def test_a_change_needs_the_pages_csrf_token_and_the_role(api):
    visitor, other, wanted = signed_in(api), signed_in(api), {"name": "forged", "role": "admin"}
    for headers in ({"X-CSRF-Token": None}, {"X-CSRF-Token": other.csrf}, {"Sec-Fetch-Site": "same-site"}):
        assert visitor.post("/do/add_token", headers, **wanted).status == 403
        assert visitor.post("/upload", headers).status == 403
    assert visitor.post("/sign-out", csrf="").status == 403
    assert Visitor(api).post("/sign-in", csrf="", token=api.token).status == 403
    assert visitor.get("/do/add_token?name=forged&role=admin").status == 405
    assert signed_in(api, api.as_role("operator").token).post("/do/add_token", **wanted).status == 403
    assert "forged" not in api.get(TOKENS).text

    assert "swt_" in visitor.post("/do/add_token", **wanted).text


def test_a_stop_is_asked_about_again_if_it_has_grown(api, changes):
    changes.write(device_change("hub"), *(card_change(f"c{number}", device_id="hub") for number in range(5)))
    wait_for(lambda: api.get("/api/cards").data["total"] == 5 and api.device("hub"))
    visitor = signed_in(api)

    for agreed in ("", "2", "nan"):
        assert "This stops up to 5 cards." in visitor.post("/do/stop_device", target="hub", agreed=agreed).text
    assert api.audit(target="hub") == []
    visitor.post("/do/stop_device", target="hub", agreed="5")
    assert [entry["outcome"] for entry in api.audit(target="hub")] == ["succeeded"]


def test_a_bulk_action_reads_a_filter_as_its_list_does(api, changes):
    changes.write(card_change("risky", channel="risks", risk=True), card_change("sound", channel="risks"))
    wait_for(lambda: api.get("/api/cards", channel="risks").data["total"] == 2)
    visitor = signed_in(api)

    for risk, chosen in (("true", "risky"), ("1", "risky"), ("True", "risky"), ("no", "sound")):
        reply = visitor.post("/do/bulk_stop", **{"filters.channel": "risks", "filters.risk": risk})
        cards = api.get(f"/api/admin/bulk/{reply.headers['HX-Redirect'].partition('=')[2]}/cards").data["items"]
        assert [card["card_id"] for card in cards] == [chosen], risk
    assert "filters.risk: " in visitor.post("/do/bulk_stop", **{"filters.risk": "maybe"}).text


def test_bad_addresses_get_a_page_that_names_the_cause(api):
    visitor = signed_in(api)
    for path, status, cause in (
        ("/card?id=nobody", 404, "is registered"),
        ("/card?id=%00", 422, "card_id"),
        ("/task?id=x", 422, "id: "),
        ("/cards?cards_page=0&path=1", 200, "page: "),
        ("/?period=year", 200, "period: "),
        ("/export?format=pdf", 422, "format: "),
        ("/nowhere", 404, "There is no such page."),
    ):
        reply = visitor.get(path, Accept="text/html")
        assert (reply.status, cause in reply.text, "<html" in reply.text) == (status, True, True), path


def test_without_postgresql_a_page_says_so_and_the_session_outlasts_it(api, stack):
    visitor = signed_in(api)
    stack.postgres.stop()
    try:
        reply = visitor.get("/", **CHINESE)
    finally:
        stack.postgres.start()

    assert (reply.status, "PostgreSQL 不可用" in reply.text) == (503, True)
    wait_for(lambda: visitor.get("/").status == 200)
