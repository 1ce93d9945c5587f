import base64
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distill.redaction.redact import Redactor
from distill.run import Run, Step
from dosing.errors import InputError

# Put together here, so that scanners do not take this file for a leak.
BODY = "Zq8xW3vB7nM2kL5jH9gF4dS6aP1oI0uYtReC"
SHAPED = [f"ghp_{BODY}", f"sk-ant-api03-{BODY}", f"sk-proj-{BODY}", "AKIA" + BODY[:16].upper()]
SHAPED += [f"xoxb-12-34-{BODY}", f"sk_live_{BODY}", f"glpat-{BODY}", f"hf_{BODY}", f"AIza{BODY}"]
SHAPED += [f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}"]
NAMED = [
    "login(username='a', password='{}')",
    '{{"api_key": "{}"}}',
    '"{{\\"password\\": \\"{}\\"}}"',
    "passwords = {{'mail': '{}'}}",
    "export DB_PASSWORD={}",
    "AWS_SECRET_ACCESS_KEY={}",
    "password: {}\nuser: a",
    "psql postgres://me:{}@db/shop",
    "curl -H 'Authorization: Bearer {}'",
    "curl -u me:{} localhost",
    "deploy --token {} now",
    "mysql -u root -p{}",
    "GET /a?access_token={}&page=2",
    "My password is {}.",
    "Use the API key {} for this",
    "<password>{}</password>",
    "password_confirmation='{}'",
    "new_password1='{}'",
    "SECRET_KEY_BASE={}",
    "API_KEY_PROD={}",
    '{{"name": "X-Api-Key", "value": "{}"}}',
    "- name: DB_PASSWORD\n  value: {}",
    "page.fill('#password', '{}')",
    "os.getenv('API_KEY', '{}')",
    "requests.get(url, auth=('bob', '{}'))",
    "docker login -u me -p {}",
    "DB_PW={}",
    "Cookie: theme=dark; sid={}; lang=en",
    "curl -b 'a=1; session={}' localhost",
    "git clone https://{}@github.com/a/b",
    "    client-key-data: {}",
    "Passwort: {}",
    "Мой пароль: {}, спасибо",
    "密码\uff1a{}。",
    "La contraseña es {}.",
    "CREATE USER bob IDENTIFIED BY '{}'",
    "The password for bob is {}.",
    "os.environ['X_TOKEN'] = \"{}\"",
    "-----BEGIN RSA PRIVATE " + "KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
]


def run_of(*steps, task="", instructions=""):
    return Run(id="r", task_id="t", scenario="t", task=task, steps=steps, instructions=instructions)


@pytest.mark.parametrize("secret", SHAPED)
def test_a_key_is_known_by_its_shape(secret):
    assert Redactor().text(f"İ use ({secret}) here") == "İ use ([REDACTED]) here"


@pytest.mark.parametrize("form", NAMED)
@pytest.mark.parametrize("secret", ["hunter2x9", BODY])
def test_a_secret_is_known_by_its_place(form, secret):
    redacted = Redactor().text(form.format(secret))
    assert secret not in redacted and "[REDACTED]" in redacted
    assert Redactor().text(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "apis.phone.search(access_token=token, password=passwords['phone'])",
        "token = result.access_token\npassword = get_password()\nsecret = phone_password",
        "login(password=pw1, access_token=spotify_token)",
        "access_token='YOUR_ACCESS_TOKEN', api_key='<key>', token=f'{token}'",
        'password = input("Password: ") + ask("again")',
        "Error: access_token: field required",
        '{"password": "must be 8 characters", "next_page_token": "a8f3k2", "max_tokens": 4096}',
        "Your access token is missing, invalid or expired.",
        "Invalid token: expired",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 of 550e8400-e29b-41d4-a716-446655440000",
        "reservation ZFA04Y, credit_card_7815826, task-management-system-for-2024-users",
        "def login(password: str, token: Optional[str] = None):",
        "PWD=/home/me\nPASS: test_1\nhttps://example.com:8080/a@b",
        "swap(token='USDC'), connect(auth='oauth2')\nunknown token: WBTC",
        'API_KEY=os.getenv("API_KEY")\nTOKEN=response.json()\n    password=self.password,',
        "password: Optional[str]\ntoken: tokens.Token\nssh://git@host/a https://ana@host/b",
        "http://localhost:3000/@vite/client https://cdn.net/npm/vue@3 npm://a/b@1",
        "x = 1\napi = connect(token=token)\ndef f(token: Token):\n    use(password=auth[1])",
        "Set-Cookie: [REDACTED]; Path=/account; SameSite=Strict",
        "Passwort: darf nicht leer sein\n密码\uff1a不能为空",
        "Invalid credentials: user_123 not found",
        "export TOKEN=${GITHUB_TOKEN} API_KEY=$(cat key.txt)",
        "sort(key='name2'), primary_key=17",
    ],
)
def test_what_miners_learn_from_is_kept(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize("mark", "!#$%&()*+,-./:;<=>?@[]^_{|}~")
def test_a_quoted_password_may_start_with_any_mark(mark):
    assert Redactor().text(f"f(password='{mark}k8#Zq2')") == "f(password='[REDACTED]')"


def test_echoes_of_a_secret_go_too():
    login = Step(
        "call", "Bad: swordfish", "login", {"a": [{"Password": "swordfish"}], "user": "me"}
    )
    run = Redactor().run(run_of(login, Step("agent", "Tried swordfish."), task="Use swordfish"))
    assert "swordfish" not in repr(run)
    assert run.steps[0].arguments == {"a": [{"Password": "[REDACTED]"}], "user": "me"}


def test_the_users_patterns():
    assert Redactor([r"ACME-\d+", "RED"]).text("ACME-12 [REDACTED]") == "[REDACTED] [REDACTED]"
    with pytest.raises(InputError, match="not a regular expression"):
        Redactor(["("])


def test_personal_data_goes_only_when_asked():
    text = "ana@example.com, +1 415 555 0100, 4111 1111 1111 1111, order 4111111111111112"
    run = run_of(
        Step("call", '{"first_name": "Anastasia"}', "find", {"dob": "1990-04-05"}), task=text
    )
    assert Redactor().run(run) is run
    hidden = Redactor(personal=True).run(run)
    assert hidden.task == "[EMAIL], [PHONE], [CARD], order 4111111111111112"
    assert "Anastasia" not in repr(hidden) and "1990" not in repr(hidden)


PIECES = [form.format("hunter2x9") for form in NAMED] + SHAPED + ["token", "=", '"', "a@b.co", "\\"]


@given(st.lists(st.sampled_from(PIECES)), st.booleans())
def test_redacting_twice_changes_nothing(pieces, personal):
    redactor, text = Redactor(personal=personal), " ".join(pieces)
    once = redactor.run(run_of(Step("call", text, "f", {"code": text, "token": text})))
    assert redactor.run(replace(once)) == once


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "password", "value": BODY},
        {"element": "Password field", "text": BODY},
        {"selector": "input[name='password']", "text": BODY},
        {"password": {"value": BODY}},
        {"headers": [["X-Api-Key", BODY]]},
        {"argv": ["deploy", "--token", BODY]},
        {"env": {"STRIPE_KEY": BODY}},
        {"url": f"/maps?key={BODY}&zoom=2"},
    ],
)
def test_a_secret_is_known_by_what_stands_beside_it(arguments):
    redacted = Redactor().run(run_of(Step("call", f"Sent {BODY}", "act", arguments)))
    assert BODY not in repr(redacted)
    assert Redactor().run(replace(redacted)) == redacted


def test_lookalikes_of_those_stay():
    arguments = {
        "fields": ["password", "username"],
        "argv": ["login", "--password", "--verbose"],
        "form": [{"name": "colour", "value": "purple"}, {"name": "page_token", "value": "a1b2c3"}],
        "token0": "0xA0b86991c6",
        "pass_1": "0.4200",
        "code": "SORT_KEY=created_at ISSUE_KEY=SHOP-1234 GET /a?key=reports2024",
    }
    run = run_of(Step("call", "", "act", arguments))
    assert Redactor().run(run) == run


def test_names_and_ids_are_redacted_and_stay_distinct():
    redactor = Redactor([r"ACME-\d+"], personal=True)
    a, b = (
        redactor.run(
            replace(
                run_of(Step("call", "", f"get {SHAPED[0]}")),
                id=f"ACME-{n}-0123456789~abcdef0123",
                task_id=f"ada{n}@example.com",
                scenario=f"ACME-{n}",
                model=f"proxy?api_key={BODY}",
                source=f"ACME-{n}.jsonl, line 1",
            )
        )
        for n in (1, 2)
    )
    assert not any(text in repr(a) for text in ("ACME", "example.com", BODY))
    assert a.id != b.id and a.task_id != b.task_id and a.scenario != b.scenario
    assert a.id.endswith("~abcdef0123")
    assert redactor.run(a) == Redactor().run(replace(a)) == a


KEY = ["MIIEow" + "IBAAKCAQEA" + BODY + "x7Kq/2+a9ZpL", (BODY[::-1] * 2)[:64], "Qz9+Lm2w=="]
PEM = ["-----BEGIN RSA PRIVATE " + "KEY-----", *KEY, "-----END RSA PRIVATE " + "KEY-----"]


@pytest.mark.parametrize("line", ["{n:6}→{}\n", "keys/id.pem:{n}:{}\n", '  "{}\\n" +\n', "+{}\\n"])
@pytest.mark.parametrize("shown", [slice(None), slice(3), slice(2, None), slice(1, 4)])
def test_a_private_key_goes_whatever_stands_before_its_lines(line, shown):
    text = "".join(line.format(text, n=n) for n, text in enumerate(PEM[shown]))
    redacted = Redactor().text(f"Before\n{text}After")
    assert not any(part[:8] in redacted for part in KEY)
    assert redacted.startswith("Before\n") and redacted.endswith("After")


def test_a_key_in_base64_goes_under_any_name():
    wrapped = base64.b64encode("\n".join(PEM).encode()).decode()
    assert (
        Redactor().text(f"tls.key: {wrapped}\nkind: Secret") == "tls.key: [REDACTED]\nkind: Secret"
    )


@pytest.mark.parametrize("mark", "!#$%&()*+,-./:;<=>?@[]^{|}~'")
@pytest.mark.parametrize(
    "form",
    [
        "A=1\nDB_PASSWORD={}\nB=2",
        "     3→export API_TOKEN={} # new",
        '{{"out": "A=1\\nDB_PW={}\\nB=2"}}',
        "spring.datasource.password={}",
    ],
)
def test_a_setting_goes_whole(form, mark):
    assert Redactor().text(form.format(f"Winter{mark}Plums")) == form.format("[REDACTED]")


@pytest.mark.parametrize("url", ["postgres://me:{}@db/shop", "https://me:{}@host/a"])
def test_a_password_in_a_url_may_hold_a_slash(url):
    assert Redactor().text(url.format("aB3/x9+Qz")) == url.format("[REDACTED]")


def test_a_tools_allowed_values_stay():
    refusal = "Error: driver must be one of: postgres, mysql"
    steps = (
        Step("call", "DB_PASSWORD=postgres", "cat"),
        Step("call", refusal, "connect", {"driver": "postgres", "auth": "kerberos"}, error=True),
        Step("call", "ok", "swap", {"token": "wstETH2", "password": "wstETH2"}),
    )
    tools = {"swap": {"properties": {"token": {"enum": ["wstETH2"]}}}}
    read, refused, swapped = Redactor().run(replace(run_of(*steps), tools=tools)).steps
    assert (read.text, refused) == ("DB_PASSWORD=[REDACTED]", steps[1])
    assert swapped.arguments == {"token": "wstETH2", "password": "[REDACTED]"}
