import base64
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.records import Run, Step
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.errors import InputError
from tests.support import logs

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
    text = "ana@example.com, +1 415 555 0100, order 4111111111111112"
    run = run_of(
        Step("call", '{"first_name": "Anastasia"}', "find", {"dob": "1990-04-05"}), task=text
    )
    assert Redactor().run(run) is run
    hidden = Redactor(personal=True).run(run)
    assert hidden.task == "[EMAIL], [PHONE], order 4111111111111112"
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


POSITIONS = [
    "redis-cli -h cache -a {} ping",
    "docker exec cache redis-cli --no-auth-warning -a '{}' keys '*'",
    "redis-cli AUTH {}",
    "redis-server --requirepass {}",
    "port 6379\nrequirepass {}\n",
    "mongosh shop \\\n  -u app \\\n  -p {}",
    "sqlcmd -S db -U sa -P {} -Q 'select 1'",
    "ldapsearch -x -D cn=admin -w {} uid=a",
    "sshpass -p {} ssh -p 2222 host",
    "unzip -P {} a.zip",
    "7z x -p{} a.7z",
    "openssl pkcs12 -in a.p12 -passin pass:{}",
    "keytool -list -storepass {}",
    "ssh-keygen -t ed25519 -N '{}'",
    "smbclient //nas/docs -U ana%{}",
    "lftp -u ana,{} host",
    "http -a ana:{} :8000/me",
    "htpasswd -bc .htpasswd ana {}",
    "rabbitmqctl add_user ana {}",
    "sqlplus scott/{}@orcl",
    "echo {} | sudo -S apt update",
    "echo '{}' | docker login -u ana --password-stdin",
    "echo 'ana:{}' | sudo chpasswd",
    "gh secret set DEPLOY --body {}",
    "ConvertTo-SecureString '{}' -AsPlainText -Force",
    "ALTER USER app WITH PASSWORD '{}';",
    "CREATE USER a IDENTIFIED WITH mysql_native_password BY '{}'",
    "localhost:5432:*:app:{}",
    "     2→*:*:shop:app:{}\n",
    "machine api.test\n  login ana\n  password {}\n",
    "[client]\nuser=ana\npassword={}\n",
    "Server=db;User Id=sa;Password={};Encrypt=true",
    "ana:{}@tcp(db:3306)/shop",
    "define( 'DB_PASSWORD', '{}' );",
    '<add key="SmtpPassword" value="{}" />',
    'network={{\n  psk="{}"\n}}',
    "user,password,role\nana,{},admin\n",
    " id | password\n----+-----\n  1 | {}\n(1 row)",
]


@pytest.mark.parametrize("form", POSITIONS)
@pytest.mark.parametrize("secret", ["Plum7tree", "marmalade", "w!nter#24"])
def test_a_password_is_known_by_its_position(form, secret):
    text, hidden = form.format(secret), form.format("[REDACTED]")
    assert Redactor().text(text) == hidden == Redactor().text(hidden)
    run = Redactor().run(run_of(Step("call", "", "bash", {"command": text})))
    assert run.steps[0].arguments == {"command": hidden}


def test_a_command_may_be_unknown_or_in_json_or_a_list():
    assert Redactor().text("dbtool -u ana -p Plum7tree") == "dbtool -u ana -p [REDACTED]"
    quoted = json.dumps({"cmd": 'cd a\nredis-cli -a "Plum7tree" ping', "then": "x"})
    assert Redactor().text(quoted) == quoted.replace("Plum7tree", "[REDACTED]")
    listed = Step("call", "", "exec", {"argv": ["redis-cli", "-a", "Plum7tree"]})
    assert "Plum7tree" not in repr(Redactor().run(run_of(listed)))


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p build2 && docker run -u 1000 -p 8080:80 app && git log -u -p src/a1.py",
        "mysql -u root -p shop; psql -U app -p 5432; journalctl -u web -p err",
        'redis-cli -a "$REDIS_PASSWORD" ping; zip -r a.zip src; echo $PW | sudo -S ls',
        "src/app.py:1204:def:run\n12:30:45:a:b\nroot:x:0:0:root:/root:/bin/bash",
        "def login(\n    user, password,\n    host, port,\n):",
        '{"order_id": 4111111111111111, "at": 1790000000000, "pi": 3.4111111111111111}',
        'if text.startswith("-----BEGIN PRIVATE ' + 'KEY-----"):\n    return parse\n',
    ],
)
def test_lookalikes_of_passwords_and_cards_stay(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize("card", ["4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005"])
def test_a_card_number_goes_by_default(card):
    number = int(card.replace(" ", "").replace("-", ""))
    pay = Step("call", "", "pay", {"with": number, "cvc": "737", "amount": 120})
    run = Redactor().run(run_of(pay, task=f"Pay with {card}."))
    assert run.task == "Pay with [CARD]."
    assert run.steps[0].arguments == {"with": "[CARD]", "cvc": "[REDACTED]", "amount": 120}


@pytest.mark.parametrize("line", ["{n:6}→{}\n", "keys/id.pem:{n}:{}\n", "id.pem-{}\n", "{}\\n"])
@pytest.mark.parametrize("shown", [slice(None), slice(2), slice(1, None)])
def test_a_private_key_of_one_short_line_goes(line, shown):
    lines = [PEM[0], "Qz9Lm2wXk4Tb", PEM[-1]][shown]
    text = "".join(line.format(text, n=n) for n, text in enumerate(lines))
    assert "Lm2w" not in Redactor().text(text)


def test_every_one_of_many_secrets_goes_with_its_echo():
    keys = [f"k{n:05}{BODY[:9]}" for n in range(3000)]
    table = Step("call", json.dumps([{"api_key": key} for key in keys]), "sql")
    run = Redactor().run(run_of(table, Step("agent", " ".join(keys))))
    assert run.steps[1].text.split() == ["[REDACTED]"] * 3000


def test_a_default_password_does_not_blank_the_program_of_that_name():
    hidden = Redactor().text("POSTGRES_PASSWORD=postgres\ndocker restart postgres")
    assert hidden == "POSTGRES_PASSWORD=[REDACTED]\ndocker restart postgres"


def test_a_long_run_is_scanned_to_its_end(tmp_path):
    filler = [logs.said("assistant", "and so on " * 30_000)] * 8
    secrets = [f"Zq{at}-tR7vLm29xK" for at in range(3)]
    said = [logs.said("user", f"password={secret}") for secret in secrets]
    messages = [said[0], *filler[:4], said[1], *filler[4:], said[2]]
    [run], _ = logs.read(logs.write(tmp_path / "a.json", {"messages": messages}))
    assert not any(secret in step.text for secret in secrets for step in run.steps)
