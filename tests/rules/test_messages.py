"""Rules that the message alone gives, where no run ever recovered."""

from dataclasses import replace

import pytest

from tests.support.evidence_runs import mine, python, run, shell, texts, tool

PYDANTIC = (
    "2 validation errors for Box\nsize\n  Input should be 'small' or 'large' [type=literal_error]\n"
    "    For further information visit https://example.org\n"
    "n\n  Input should be a valid integer [type=int_type, input_value='2']"
)
FASTAPI = (
    '{"detail": [{"loc": ["body", "n"], "msg": "ensure this value is less than or equal to 50"},'
    ' {"loc": ["body", "owner"], "msg": "field required"}]}'
)
CHOICES = 'In make, pass `size` as exactly one of "small", "large".'


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (tool("make", "Bad size 'XL'. Valid sizes: small, large", size="XL"), [CHOICES]),
        (tool("make", "size must be small or large", size="XL"), [CHOICES]),
        (tool("make", "'XL' is not one of ['small', 'large']", size="XL", n=1), [CHOICES]),
        (tool("make", PYDANTIC, size="XL", n="2"), ["`n` as an integer", CHOICES]),
        (tool("make", FASTAPI, n=200), ["always pass `owner`", "`n` no greater than 50"]),
        (tool("make", "'owner' is a required property", n=2), ["always pass `owner`"]),
        (tool("make", "note is required when n is 2", n=2), ["pass `note` when n is 2"]),
        (tool("make", "Error E41: page size too large (max 9)", page_size=20), ["9 (error E41)"]),
        (tool("make", "too many ids: at most 2 per call", ids=[7, 8, 9]), ["at most 2 items"]),
        (tool("make", "sku must look like AB-123", sku="x"), ['letters then "-" then 3 digits']),
        (tool("make", "tag must be lowercase, with hyphens", tag="A b"), ["with hyphens"]),
        (tool("make", "No session. Call open_session first."), []),
        (tool("cancel", "Only open orders can be cancelled"), ["Only open orders can be"]),
        (tool("make", "not enough wood in yard 12"), []),
        (tool("make", "The lid does not fit box 12"), []),
        (tool("make", "Oven 7 is already lit"), []),
        (tool("make", "mode must be one of retry, timeout", mode="x"), ['"retry", "timeout"']),
        (tool("make", "timeout must be at most 60", timeout=90), ["`timeout` no greater than 60"]),
        (tool("make", "No box with id 12 exists: not found", box_id=12), []),
        (shell("dep up", "dep: error: the following arguments are required: --a, -b/--bb"),
         ["always pass `--a`", "always pass `--bb`"]),
        (shell("dep up --now", "dep: error: unrecognized arguments: --now"), ["not pass `--now`"]),
        (shell("rg x", "bash: rg: command not found"), ["Do not run rg"]),
        (python("a.f(1)", "TypeError: g() takes 0 positional arguments but 1 was given"),
         ["by keyword"]),
        (python("a.f(x=1)", "TypeError: f() got an unexpected keyword argument 'x'"),
         ["do not pass `x`"]),
        (python("a.f(at='7pm')", 'Exception: at: string does not match regex "^\\d\\d:\\d\\d$"'),
         ["HH:MM"]),
    ],
)  # fmt: skip
def test_a_message_gives_one_rule_for_each_argument(step, expected):
    found = texts([run(number, step) for number in range(2)])
    assert len(found) == len(expected), found
    for words, text in zip(expected, found, strict=True):
        assert words in text


@pytest.mark.parametrize(
    "step",
    [
        tool("make", "503 Service Unavailable", n=1),
        tool("make", "Rate limit hit: at most 5 calls a second", n=1),
        tool("make", "Internal Server Error", n=1),
        tool("make", "Rate limit hit: at most 5 calls a second", limit=10),
        tool("make", "Bad request", n=1),
        tool("make", "The gremlins object", n=1),
        python("a.f()", "Exception: It exists. Set replace to True to replace it."),
        shell("dep up", "dep: it crashed. Run with --trace to see more."),
        shell("pytest -q", "FAILED t.py::test_a - size must be an integer\n1 failed"),
        shell("cat notes", "cat: notes: No such file or directory"),
        python("a.f(", "SyntaxError: '(' was never closed"),
    ],
)
def test_errors_that_teach_nothing_give_nothing(step):
    assert texts([run(number, step) for number in range(6)]) == []


def test_a_typo_made_once_gives_nothing():
    typo = python("a.f(siez=1)", "TypeError: f() got an unexpected keyword argument 'siez'")
    assert texts([run(0, typo, python("a.f(size=1)"))]) == []


LISTED = """Use these:
box.bank.make_transfer(payee: str, amount: float, urgent: bool = ...)
box.bank.show_balance()
box.disk.move_file(source: str, target: str)
box.disk.create_directory(path: str)
"""


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (
            python("box.bank.send_cash(to='a', amount=3)", "Exception: No API named 'send_cash'."),
            "To make transfer, call box.bank.make_transfer(payee=..., amount=..., urgent=...).",
        ),
        (
            python("box.bank.get_transfers()", "Exception: No API named 'get_transfers'."),
            "Call only functions that are documented, by their exact names; never guess one.",
        ),
        (
            python("box.bank.juggle()", "Exception: No API named 'juggle'."),
            "Call only functions that are documented, by their exact names; never guess one.",
        ),
    ],
)
def test_the_right_function_is_named_and_never_the_wrong_one(step, expected):
    assert texts([run(n, step, instructions=LISTED, success=False) for n in (1, 2)]) == [expected]


def test_the_key_says_what_an_invented_function_meant_whatever_else_every_key_has():
    done, invented = tool("box.done"), python("box.bank.wire(a=1)", "No API named 'wire'.")
    keys = [(tool("box.bank.make_transfer"), done), (tool("box.bank.show_balance"), done)]
    failed = run(1, invented, instructions=LISTED, success=False, expected=keys[0])
    (text,) = texts([failed, run(2, *keys[1], success=True, expected=keys[1])])
    assert text.startswith("To make transfer, call box.bank.make_transfer(")


def test_a_function_that_the_key_calls_and_the_code_overlooks_is_recalled():
    key = (tool("box.disk.create_directory", path="a"),)
    runs = [
        run(n, python("os.mkdir('a')"), instructions=LISTED, success=False, expected=key)
        for n in (1, 2)
    ]
    assert texts(runs) == ["To create directory, call box.disk.create_directory(path=...)."]
    assert texts([replace(each, expected=None) for each in runs]) == []


@pytest.mark.parametrize(
    "error",
    [
        "fee does not add up, total is {n} for {who}",
        "amount must be at most {n}",
        "account {who} must be verified by Ann Lee, case {n}",
        "no funds: payee must be one of: acct-{n}, acct-{n}0",
    ],
)
def test_no_guideline_carries_a_tasks_own_values(error):
    people = {"zora": 4817, "quill": 5926, "xeno": 7035}
    runs = [
        run(n, tool("pay", error.format(n=n, who=who), payee=who, amount=9999))
        for who, n in people.items()
    ]
    said = " ".join(texts(runs))
    assert not any(str(own) in said for own in (*people, *people.values(), "Ann", 9999)), said


def test_one_message_is_one_rule_whichever_part_of_it_a_value_breaks():
    error = "tag must be lowercase, with hyphens instead of spaces"
    sent = ["Keep Dry", "keep dry", "keep_dry", "Fragile"]
    (lesson,) = mine([run(n, tool("label", error, tag=tag, box=n)) for n, tag in enumerate(sent)])
    assert len(lesson.citations) == len(sent)


def test_an_unknown_value_of_an_argument_named_method_is_no_unknown_tool():
    step = tool("pay", "Unknown method 'iou'. Choose from: card, cash", method="iou")
    assert texts([run(0, step)]) == ['In pay, pass `method` as exactly one of "card", "cash".']
