"""The console without a browser."""

import re
from urllib.parse import urlencode

from tests.support.api import Api


class Visitor:
    """Keeps one cookie, as a browser behind a proxy would."""

    def __init__(self, api):
        self.api, self.cookie, self.csrf = Api(api.url, ""), None, None
        self.get("/sign-in")

    def get(self, path, **headers):
        return self._send("GET", path, None, headers)

    def post(self, path, headers=None, **fields):
        body = urlencode({"csrf": self.csrf} | fields, doseq=True).encode()
        return self._send("POST", path, body, {"X-CSRF-Token": self.csrf} | (headers or {}))

    def sign_in(self, path="/sign-in", headers=None, **secret):
        reply = self.post(path, headers, **secret)
        self.get("/sign-in")
        return reply

    def _send(self, method, path, body, headers):
        usual = {"Authorization": None, "Host": "console.test", "Cookie": self.cookie}
        reply = self.api.request(method, path, body, usual | headers)
        self.cookie = reply.headers.get("Set-Cookie", "").partition(";")[0] or self.cookie
        if found := re.search(r'name="csrf" content="(\w+)"', reply.text):
            self.csrf = found[1]
        return reply


def signed_in(api, token=None):
    visitor = Visitor(api)
    assert visitor.sign_in(token=token or api.token).status == 303
    return visitor
