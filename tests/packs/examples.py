"""A small invented library, and look-alike guidelines in any number."""

import hashlib
from dataclasses import replace

from memdose_dosing.checks import Check
from memdose_dosing.pack import build_pack, fingerprint
from memdose_dosing.records import Guideline, Prescription, Scope
from memdose_dosing.scope import in_scope

SHOP, PHONE = Scope(environments=("shop",)), Scope(environments=("phone",))

GUIDELINES = (
    Guideline(
        id="confirm",
        text="Ask the customer to confirm before anything that cannot be undone.",
        confidence=0.9,
        support=6,
        scope=SHOP,
        since=1,
    ),
    Guideline(
        id="payment",
        text="The amounts in `book_trip` must add up to the total price.",
        when="paying for a booking",
        tools=("book_trip",),
        source_tasks=("Book me a flight to Oslo and pay with two gift cards.",),
        confidence=0.55,
        support=2,
        scope=SHOP,
        since=2,
    ),
    Guideline(
        id="alarm-time",
        text="`create_alarm` takes `time` as HH:MM on the 24-hour clock.",
        tools=("apis.phone.create_alarm",),
        source_tasks=("Wake me up at seven tomorrow.", "Summarise the quarterly tax figures."),
        confidence=0.5,
        support=1,
        scope=PHONE,
        since=2,
    ),
    Guideline(
        id="alarm-days",
        text="`repeat_days` must be in lower case.",
        tools=("apis.phone.create_alarm",),
        confidence=0.45,
        support=1,
        scope=PHONE,
        since=3,
    ),
    Guideline(
        id="contact",
        text="`add_contact` takes a phone number as ten digits.",
        tools=("apis.phone.add_contact",),
        source_tasks=("Save Ana's number in my contacts.",),
        confidence=0.4,
        support=1,
        scope=PHONE,
        since=3,
    ),
    Guideline(
        id="quota",
        text="After E4012, wait a minute and retry.",
        kind="recovery",
        confidence=0.3,
        support=1,
        supersedes=("old-quota",),
        scope=SHOP,
        since=4,
    ),
)
PAYMENT_TASK = "Book a flight to Rome, and split the payment between my cards."


def prescribe(model, dose, guidelines=GUIDELINES, scope=Scope(), **changes):
    prescription = Prescription(
        model=model,
        dose=dose,
        environment="shop",
        library_version=4,
        guidelines_digest=fingerprint(g for g in guidelines if in_scope(g, scope)),
        scope=scope,
        conclusive=True,
        gain_proven=True,
        episodes=60,
        evidence={"doses": {dose: {"tgc": 50.0, "interval": (1.5, 9.0)}}},
    )
    return replace(prescription, **changes)


def example_pack(**options):
    doses = {"openai/weak": "curated", "strong": "full", "anthropic/claude-best": "none"}
    prescriptions = [prescribe(model, dose) for model, dose in doses.items()]
    return build_pack(GUIDELINES, prescriptions, library_version=4, **options)


def look_alike(n):
    """An identifier, a guideline that differs from its kin only in that, and a task naming it."""
    short_hash = hashlib.sha256(str(n).encode()).hexdigest()[:10]
    name, advice, task = (
        (f"E{n:05}", "After error {}, refresh the session and retry.", "The sync failed with {}."),
        (f"export_table_{n}", "Pass a page size to {} or it times out.", "Run {} for last week."),
        (short_hash, "Build {} needs its cache cleared.", "Deploy {} to staging, please."),
        (f"OPS-{n}", "Ticket {} needs a second approval.", "Can you close {}?"),
        (f"{10_000 + n}", "Status {} means that the disk is full.", "Why do I get status {}?"),
    )[n % 5]
    confidence = 0.1 + n * 37 % 80 / 100
    guideline = Guideline(id=f"g{n}", text=advice.format(name), confidence=confidence, support=1)
    return guideline, task.format(name)


MINED_SINCE = (
    *(replace(g, reach=g.support / 20) for g in GUIDELINES),
    Guideline(
        id="brake",
        text="Call `press_brake` with `position=1.0`, and then `start_engine` again.",
        kind="recovery",
        tools=("start_engine", "press_brake"),
        errors=("Must press the brake fully before starting engine …",),
        source_tasks=("Start the car.",),
        confidence=0.5,
        support=2,
        reach=0.1,
    ),
    Guideline(
        id="order-id",
        text="The `order_id` of `cancel_order` comes from the result of `list_orders`.",
        tools=("cancel_order",),
        about_arguments=True,
        by_request=True,
        source_tasks=("Cancel my last order.",),
        confidence=0.8,
        support=8,
        reach=0.4,
    ),
    Guideline(id="deploy", text="Deploy to `blue`.", reach=0.1, scope=Scope(projects=("/srv/a",))),
)
"""With the fields of format 2."""
BRAKE = "Must press the brake fully before starting engine V8."

CHECKED = tuple(
    Guideline(
        id=id,
        text=text,
        tools=("cancel_order",),
        origins=("evidence",),
        confidence=confidence,
        check=Check.from_json({"before": before, "if": [test]}),
    )
    for id, text, confidence, before, test in (
        (
            "look-up",
            "Call `get_order` before you cancel an order.",
            0.5,
            "cancel_order",
            {"called": "get_order", "same": "order_id", "not": True},
        ),
        (
            "shipped",
            "An order that has shipped cannot be cancelled.",
            0.7,
            "cancel_order",
            {"result": "get_order", "same": "order_id", "path": "status", "matches": "shipped"},
        ),
        ("unfinished", "A call failed: fix it and call again.", 0.6, "reply", {"unresolved": True}),
    )
)
"""With the checks of format 3."""
