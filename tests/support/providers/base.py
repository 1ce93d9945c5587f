"""What the simulated providers share: a script, a limit on its replies, and a ledger."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tests.support.model_server import Scripted, ScriptedServer, is_check

KEY = "a-key-for-tests"


@dataclass(frozen=True)
class Says:
    text: str = ""
    thinks: int = 0
    """Tokens of thinking before the text. They count against the limit, and are billed."""
    calls: Sequence[tuple[str, Mapping]] = ()
    cut: bool = False

    @property
    def tokens(self):
        return self.thinks + tokens(self.text) + sum(map(tokens, self.calls))

    def within(self, limit):
        if self.tokens <= limit:
            return self
        thinks = min(self.thinks, limit)
        return replace(
            self, text=self.text[: 4 * (limit - thinks)], thinks=thinks, calls=(), cut=True
        )


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def tokens(value):
    return -(-len(value if isinstance(value, str) else json.dumps(value)) // 4)


class Provider(ScriptedServer):
    """`script` is given how many replies the conversation holds, and returns what is said next.

    `requests` lists all that came in, `refused` the errors, and `usages` what each reply reported.
    """

    path = ""
    """What follows the host in --api-base."""

    def __init__(self, script=lambda turn: Says("OK")):
        super().__init__()
        self.script, self.refused, self.usages = script, [], []

    @property
    def api_base(self):
        return self.url.removesuffix("/v1") + self.path

    def answer(self, request, headers):
        with self._lock:
            self.requests.append(request)
            try:
                if self.needs_key and KEY not in json.dumps(headers):
                    raise Refusal(401, "Invalid API key")
                return Scripted(body=json.dumps(self.respond(request, headers["path"])))
            except Refusal as refusal:
                self.refused.append(refusal.message)
                return Scripted(refusal.message, status=refusal.status)

    needs_key = True

    def respond(self, request, path):
        raise NotImplementedError

    def says(self, request, turn, limit):
        return (Says("OK") if is_check(request) else self.script(turn)).within(limit)

    def billed(self, usage):
        self.usages.append(usage)
        return usage


def turn_of(messages):
    return sum(message["role"] in ("assistant", "model") for message in messages)
