"""The made-up domains: one of JSON tools, one of Python code and one of shell commands."""

import json

from tests.support.planted import Domain, Rule


def pick(*values):
    return lambda rng: rng.choice(values)


def code(prefix, digits):
    return lambda rng: f"{prefix}{rng.randrange(10 ** (digits - 1), 10**digits)}"


def between(low, high):
    return lambda rng: rng.randint(low, high)


def day(rng):
    return f"2031-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def clock(rng):
    return f"{rng.randint(0, 23):02}:{rng.choice(['00', '15', '40'])}"


def slashed(date):
    return "/".join(reversed(date.split("-")))


PET = code("PET-", 5)
KENNEL = Domain(
    "kennel",
    "json",
    {
        "find_pet": {"pet_id": PET},
        "check_vaccines": {"pet_id": PET},
        "book_stay": {"pet_id": PET, "arrival": day, "size": pick("small", "medium", "giant")},
        "open_till": {},
        "take_payment": {"amount": between(500, 9000), "currency": pick("EUR", "NOK", "CHF")},
        "order_food": {"brands": pick(["acorn"], ["bix", "crumb"]), "bags": between(1, 12)},
        "cancel_stay": {"stay": code("S", 6), "reason": pick("ill", "moved"), "notify": pick(True)},
        "export_diary": {"month": between(1, 12)},
    },
    [
        ["find_pet", "check_vaccines", "book_stay"],
        ["open_till", "take_payment"],
        ["order_food", "export_diary"],
        ["find_pet", "cancel_stay"],
    ],
    [
        Rule("argument", "find_pet", ["PET-"], "pet_id", "no pet {value}", lambda v: v[4:]),
        Rule("argument", "book_stay", ["YYYY-MM-DD"], "arrival", "Bad request", slashed, 0),
        Rule(
            "argument",
            "book_stay",
            ["small", "medium", "giant"],
            "size",
            "Bad request",
            lambda v: v[0] + "x",
        ),
        Rule("argument", "take_payment", ["upper"], "currency", "E417: declined", str.lower),
        Rule("argument", "take_payment", ["100"], "amount", "invalid input", lambda v: v / 100),
        Rule("argument", "order_food", ["list"], "brands", "cannot process order", ",".join),
        Rule(
            "argument",
            "order_food",
            ["12"],
            "bags",
            "bags must be at most 12, got {value}",
            lambda v: v + 12,
            0,
        ),
        Rule("argument", "cancel_stay", ["always"], "reason", "request rejected"),
        Rule("first", "take_payment", ["before"], "open_till", "illegal state"),
        Rule("habit", "book_stay", [], "check_vaccines"),
        Rule("futile", "export_diary", ["not repeat"], error="Your plan lacks exports"),
    ],
    idle=("read_notices", "get_weather", "list_staff"),
)

PLOT = code("", 4)
ORCHARD = Domain(
    "orchard",
    "python",
    {
        "farm.gate.sign_in": {"badge": code("B", 4)},
        "farm.water.schedule": {
            "plot": PLOT,
            "start": clock,
            "days": pick(["mon"], ["wed", "fri"]),
        },
        "farm.crew.text": {"phone": code("", 10), "body": pick("Come in", "Rain today")},
        "farm.soil.sample": {"plot": PLOT},
        "farm.spray.apply": {
            "plot": PLOT,
            "litres": between(2, 90),
            "mix": pick("neem", "soap", "clay"),
        },
        "farm.files.save": {
            "path": pick("~/a/yield.csv", "~/b.txt", "~/log/c.md"),
            "overwrite": pick(True),
        },
        "farm.store.take": {"crates": between(1, 50)},
    },
    [
        ["farm.gate.sign_in", "farm.water.schedule"],
        ["farm.crew.text", "farm.store.take"],
        ["farm.soil.sample", "farm.spray.apply"],
        ["farm.files.save"],
    ],
    [
        Rule("first", "farm.water.schedule", ["before"], "farm.gate.sign_in", "Not authorised"),
        Rule(
            "argument",
            "farm.water.schedule",
            ["HH:MM"],
            "start",
            'start: string does not match regex "^[0-2][0-9]:[0-5][0-9]$"',
            lambda v: f"{int(v[:2]) % 12} pm",
            0,
        ),
        Rule(
            "argument",
            "farm.water.schedule",
            ["mon", "wed", "fri"],
            "days",
            "days -> 0: unexpected value; permitted: 'mon', 'wed', 'fri'",
            lambda v: [d.title() for d in v],
            0,
        ),
        Rule(
            "argument",
            "farm.crew.text",
            ["digits only"],
            "phone",
            "Nobody has the number {value}.",
            lambda v: f"{v[:3]}-{v[3:]}",
            0,
        ),
        Rule("argument", "farm.spray.apply", ["integer"], "litres", "Operation failed", str),
        Rule("argument", "farm.spray.apply", ["lower"], "mix", "Operation failed", str.title, 0),
        Rule(
            "argument",
            "farm.files.save",
            ["~/"],
            "path",
            "Cannot write {value}",
            lambda v: v[2:],
            0.1,
        ),
        Rule("habit", "farm.spray.apply", [], "farm.soil.sample"),
        Rule(
            "refusal", "farm.store.take", ["enough crates"], error="Not enough crates in shed {n}"
        ),
    ],
    idle=("farm.docs.show", "farm.clock.now"),
    wrap=lambda message: f"ApiError: {json.dumps({'message': message})}",
)

SHOW = pick("aida", "tosca", "norma", "carmen", "otello", "salome")
STAGE = Domain(
    "stage",
    "shell",
    {
        "rig unlock": {"--show": SHOW},
        "rig hoist": {"--show": SHOW, "--bar": between(1, 30), "--speed": pick("slow", "fast")},
        "cue lint": {"--show": SHOW},
        "cue publish": {"--show": SHOW, "--tag": code("v", 2), "--yes": pick(True)},
        "lamp dim": {
            "--fade": lambda rng: f"{rng.randint(1, 40)}s",
            "--zone": pick("UL", "DR", "CS"),
        },
        "seats hold": {"--date": day, "--row": between(1, 20)},
        "seats audit": {"--year": between(2020, 2030)},
    },
    [
        ["rig unlock", "rig hoist"],
        ["cue lint", "cue publish"],
        ["lamp dim"],
        ["seats hold", "seats audit"],
    ],
    [
        Rule("first", "rig hoist", ["before"], "rig unlock", "brake engaged"),
        Rule(
            "argument",
            "rig hoist",
            ["slow", "fast"],
            "--speed",
            "argument --speed: invalid choice: '{value}' (choose from 'slow', 'fast')",
            lambda v: v + "er",
            0,
        ),
        Rule("argument", "cue publish", ["always"], "--yes", "aborted"),
        Rule("argument", "cue publish", ['"v"'], "--tag", "rejected by server", lambda v: v[1:]),
        Rule("habit", "cue publish", [], "cue lint"),
        Rule("argument", "lamp dim", ['"s"'], "--fade", "parse failure", lambda v: v[:-1]),
        Rule("argument", "lamp dim", ["upper"], "--zone", "unknown zone {value}", str.lower, 0),
        Rule(
            "argument",
            "seats hold",
            ["YYYY-MM-DD"],
            "--date",
            "time data '{value}' does not match format '%Y-%m-%d'",
            slashed,
        ),
        Rule(
            "argument",
            "seats hold",
            ["always"],
            "--row",
            "the following arguments are required: --row",
        ),
        Rule("futile", "seats audit", ["not repeat"], error="permission denied"),
    ],
    idle=("ls", "whoami", "uptime"),
    wrap=lambda message: f"error: {message}",
)

TUNED = (KENNEL, ORCHARD, STAGE)
"""The domains that the miner was developed against."""

VESSEL = code("", 7)
HARBOUR = Domain(
    "harbour",
    "json",
    {
        "radioAhead": {"vessel": VESSEL},
        "assignBerth": {
            "vessel": VESSEL,
            "eta": lambda rng: f"{day(rng)}T{clock(rng)}:00Z",
            "side": pick("PORT", "STARBOARD"),
        },
        "weighCargo": {"manifest": code("mf_", 5)},
        "clearCustoms": {
            "manifest": code("mf_", 5),
            "origin": pick("NO", "DK", "PT", "GH", "CL"),
            "broker": lambda rng: {"licence": rng.randint(100, 999), "insured": True},
        },
        "orderFuel": {
            "tonnes": between(5, 80),
            "grade": pick("marine_gas", "heavy_oil", "low_sulphur"),
            "sealed": pick(True),
        },
        "pageCrew": {
            "channel": pick("#deck", "#engine", "#galley", "#bridge"),
            "urgent": pick(True, False),
            "note": pick("Muster at six", "Pilot is aboard", "Lines off"),
        },
        "hireTug": {"hours": between(1, 9)},
        "fetchTides": {"station": code("T", 3)},
    },
    [
        ["radioAhead", "assignBerth"],
        ["weighCargo", "clearCustoms"],
        ["orderFuel", "hireTug"],
        ["pageCrew", "fetchTides"],
    ],
    [
        Rule(
            "first",
            "assignBerth",
            ["before"],
            "radioAhead",
            "Harbour control has no record of this approach",
        ),
        Rule(
            "argument",
            "assignBerth",
            ["YYYY-MM-DDTHH:MM:SSZ"],
            "eta",
            "fault 7731",
            lambda v: v[:16].replace("T", " "),
            0.2,
        ),
        Rule(
            "argument",
            "assignBerth",
            ["upper|STARBOARD"],
            "side",
            "We could not make sense of `{value}`",
            str.lower,
            0,
        ),
        Rule("habit", "clearCustoms", [], "weighCargo"),
        Rule(
            "argument",
            "clearCustoms",
            ["upper|2 "],
            "origin",
            "Declaration bounced (ref {n})",
            lambda v: v.title() + "land",
            0.3,
        ),
        Rule(
            "argument",
            "clearCustoms",
            ["object"],
            "broker",
            "Declaration bounced (ref {n})",
            json.dumps,
        ),
        Rule(
            "argument",
            "orderFuel",
            ["underscore|marine_gas"],
            "grade",
            "The depot stocks nothing called {value}",
            lambda v: v.replace("_", " "),
            0,
        ),
        Rule(
            "argument", "orderFuel", [r"\b(7\d|80)\b"], "tonnes", "Barge says no", lambda v: v + 100
        ),
        Rule("argument", "pageCrew", ["#"], "channel", "undeliverable", lambda v: v[1:], 0),
        Rule(
            "argument",
            "pageCrew",
            ["boolean"],
            "urgent",
            "urgent: wanted true/false, saw text",
            lambda v: "yes" if v else "no",
        ),
        Rule("refusal", "hireTug", ["booked"], error="Tug {n} is already booked"),
        Rule("futile", "fetchTides", ["not repeat"], error="This feed was retired"),
    ],
    idle=("listFlags", "readGazette", "pingOffice"),
    wrap=lambda message: json.dumps({"success": False, "failure": {"why": message}}),
)
"""Written after the tuning, to see how far the figures on the others carry."""
