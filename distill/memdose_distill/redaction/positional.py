"""Passwords that only their position gives away: in a command, a credentials file or a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from memdose_distill.redaction.named import names_secret
from memdose_distill.redaction.spans import Span, Text

MAX_COMMAND_WORDS = 40
MAX_COMMAND_CHARACTERS = 1000
"""How far after a program's name its password is looked for."""


@dataclass(frozen=True, slots=True)
class Syntax:
    """Where a program takes a password. Flags such as `--password` need no entry."""

    after: tuple[str, ...] = ()
    """Flags or words that it follows."""
    joined: tuple[str, ...] = ()
    """Prefixes that it is joined to, as in `-pSECRET`."""
    with_user: tuple[str, ...] = ()
    """Flags whose value is a user, then one of `:%,`, then the password."""
    last: bool = False
    """It is the command's last word."""
    needs: str = ""
    """A pattern for a word that the command must have, such as its subcommand."""


_PROGRAMS = {
    "redis-cli valkey-cli keydb-cli redis-benchmark": Syntax(("-a", "--pass", "AUTH", "auth")),
    "mysql mysqldump mysqlimport mysqlsh mysqlcheck mariadb mariadb-dump": Syntax(joined=("-p",)),
    "mysqladmin": Syntax(("password",), joined=("-p",)),
    "7z 7za 7zz rar unrar": Syntax(joined=("-p", "-hp")),
    "sshpass": Syntax(("-p",), joined=("-p",)),
    "mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell useradd "
    "usermod": Syntax(("-p",)),
    "docker podman buildah skopeo helm oras az oc cf": Syntax(("-p",), needs="login"),
    "sqlcmd bcp osql isql tsql zip unzip mosquitto_pub mosquitto_sub ipmitool": Syntax(("-P",)),
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd": Syntax(("-w",)),
    "openssl": Syntax(("-k", "-K"), joined=("pass:",)),
    "keytool jarsigner": Syntax(("-storepass", "-keypass", "-srcstorepass", "-deststorepass")),
    "ssh-keygen": Syntax(("-N", "-P")),
    "snmpwalk snmpget snmpset": Syntax(("-c", "-A", "-X")),
    "security": Syntax(("-w", "-p"), needs=r"add-\w+-password|(?:unlock|create)-keychain"),
    "nmcli": Syntax(("password", "wifi-sec.psk")),
    "gh": Syntax(("-b", "--body"), needs="secret"),
    "ConvertTo-SecureString": Syntax(("ConvertTo-SecureString", "-String")),
    "curl": Syntax(with_user=("-u", "-U", "--user", "--proxy-user")),
    "http https xh": Syntax(with_user=("-a", "--auth")),
    "lftp smbclient rpcclient": Syntax(with_user=("-u", "-U")),
    "htpasswd mosquitto_passwd": Syntax(last=True, needs=r"-\w*b\w*"),
    "rabbitmqctl": Syntax(last=True, needs="add_user|change_password|authenticate_user"),
    "wpa_passphrase": Syntax(last=True),
}
_SYNTAX = {name: syntax for names, syntax in _PROGRAMS.items() for name in names.split()}
_PROGRAM_HINTS = {f"{name.lower()} ": name for name in _SYNTAX}
_STARTS_WORD = re.compile(r"(?<![\w.-])|(?<=\\n)")
# A shell word, perhaps inside JSON. A quote that is not closed belongs to the text around it.
_WORD = re.compile(
    r"""(?:[ \t]|\\\r?\n|\\\\\\n)*+
    (?P<word>(?:(?P<quote>\\?["'])[^\n]*?(?P=quote)(?![^\s|;&)"'`\\,:}])|[^\s|;&<>"'`\\]|\\[$!&])+)""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""(\\?["'])(.*)\1""")

_SECRET = r"""(?P<secret>[^\s"'`\\]+)"""
_LINE_START = r"(?:^|(?<=\\n)|(?<=[\t→:]))"  # perhaps after a line number or a file's name
_LINE_END = r"""(?=[ \t]*(?:$|\r|\\n|["']))"""
_SQL_STRING = r"""\\?["'](?P<secret>[^"'\n\\]+)"""
_ECHO = r"""(?:echo|printf)(?: -\w+| ["']%s(?:\\+n)?["'])? \\?["']?"""
_FORMS = {
    # Any program: a user, then a -p whose value is no port, path or plain word.
    r""" -[uU] ?[\w@.'"-]+(?: -[a-oq-zA-OQ-Z] \S+){0,3} -[pP] \\?["']?"""
    rf"(?=[^\s]{{0,40}}[A-Za-z])(?=[^\s]{{0,40}}[\d!@#%^*])(?![^\s]{{0,80}}[/:]|-){_SECRET}": (
        " -p ",
    ),
    r"""\blogin\b[^\n]{0,200}? -p[ =]["']?(?P<secret>[^\s"']+)""": ("login -",),
    # Standard input
    rf"""{_ECHO}(?P<secret>[^\n|"'\\]{{1,200}}?)(?:\\+n)?\\?["']? ?\| ?"""
    r"(?:sudo -\w*S|kinit|[^\n|]{0,200}?(?:-stdin|--with-token|--passphrase-fd))": (
        *("sudo -", "kinit", "-stdin", "--with-token", "--passphrase-fd"),
    ),
    rf"""(?:sudo -S|-stdin)\b[^\n|]{{0,200}}?<<< ?\\?["']?{_SECRET}""": ("<<<",),
    rf"""{_ECHO}[\w.-]+:{_SECRET}\\?["']? ?\| ?(?:sudo )?chpasswd""": ("chpasswd",),
    # Connection strings: Oracle's, and Go's for MySQL
    r"(?:(?:sqlplus|expdp|impdp)(?: -\w+)* |jdbc:oracle:\w+:)\w+/(?P<secret>[^\s@\"']+)": (
        *("sqlplus", "expdp", "impdp", "jdbc:oracle"),
    ),
    r"""(?<![\w.-])[\w.-]{1,60}:(?P<secret>[^\s"']{1,200})@(?:tcp|unix)\(""": ("@tcp(", "@unix("),
    r"\bnet user [\w.-]+ (?!/)" + _SECRET: ("net user ",),
    # SQL
    rf"(?i:identified(?: with \w+)? by) {_SQL_STRING}": ("identified by", "identified with"),
    rf"(?i:(?:with|login|encrypted|(?:user|role) \S{{1,60}}) password) {_SQL_STRING}": (
        "password '",
    ),
    # Files: .pgpass, .netrc, redis.conf, wp-config.php, and the hashes of shadow and .htpasswd
    rf"{_LINE_START}(?:[A-Za-z][\w.-]{{0,250}}|[\d.]{{7,15}}|\*):(?:[1-9]\d{{3,4}}|\*)"
    r":(?:[A-Za-z][\w-]{0,62}|\*):(?:[A-Za-z][\w.@-]{0,62}|\*)"
    rf""":(?!:)(?P<secret>(?:[^\s"'\\]|\\[:\\]){{1,200}}){_LINE_END}""": (":",),
    rf"\b(?:machine \S+|default)(?:\s|\\n)+(?:login \S+(?:\s|\\n)+password {_SECRET}"
    r"|password (?P<first>\S+)(?:\s|\\n)+login )": ("login ",),
    rf"""(?:{_LINE_START}|--|(?i:set) )(?:requirepass|masterauth) \\?["']?{_SECRET}""": (
        *("requirepass", "masterauth"),
    ),
    r"""define\( ?["']\w*(?:PASSWORD|SECRET|KEY|SALT)["'], ?'(?P<secret>[^'\n]+)'""": ("define(",),
    r"(?P<secret>\$(?:apr1|2[aby]|[156y]|argon2i?d?)\$[\w$./+=,]{20,})": (
        *("$apr1$", "$2a$", "$2b$", "$2y$", "$1$", "$5$", "$6$", "$y$", "$argon2"),
    ),
}
_COMPILED_FORMS = [(re.compile(form, re.MULTILINE), hints) for form, hints in _FORMS.items()]
_PGPASS_HINT = re.compile(r":(?:\d{4,5}|\*):[A-Za-z*]")
_HEADER = re.compile(r"^[\w\" |,\t-]{0,300}(?:password|passwd)[\w\" |,\t-]{0,300}\r?$", re.M | re.I)


def positional_secrets(given: Text) -> Iterator[Span]:
    """Find passwords in commands, credentials files and tables. Variables are left alone."""
    spans = (*_in_commands(given), *_in_known_forms(given), *_in_columns(given))
    for start, end in spans:
        if start < end and not re.match(r"\$[{(]|\$[A-Za-z_]+$|%\w+%$", given.text[start:end]):
            yield start, end


def _in_commands(given: Text) -> Iterator[Span]:
    text = given.text
    for name in map(_PROGRAM_HINTS.__getitem__, given.having(tuple(_PROGRAM_HINTS))):
        for program in re.finditer(f"{name} ", text):
            if _STARTS_WORD.match(text, program.start()):
                words = list(islice(_words(text, program.start()), MAX_COMMAND_WORDS))
                # The rest of an sshpass line is another command, whose -p is a port.
                yield from _in_command(
                    text, words[:3] if name == "sshpass" else words, _SYNTAX[name]
                )


def _words(text: str, start: int) -> Iterator[Span]:
    """The words of the command that begins at `start`."""
    end = start + MAX_COMMAND_CHARACTERS
    while found := _WORD.match(text, start, end):
        yield found.span("word")
        start = found.end()


def _in_command(text: str, spans: Sequence[Span], syntax: Syntax) -> Iterator[Span]:
    words = [text[start:end] for start, end in spans]
    if syntax.needs and not any(re.fullmatch(syntax.needs, word) for word in words):
        return
    if syntax.last and len(words) > 2:
        yield _unquoted(text, *spans[-1])
    for (before, word), (start, end) in zip(pairwise(words), spans[1:], strict=True):
        if before in syntax.after and not word.startswith("-"):
            yield _unquoted(text, start, end)
        elif before in syntax.with_user:
            start, end = _unquoted(text, start, end)
            if user := re.match(r"[^:%,]*[:%,]", text[start:end]):
                yield _unquoted(text, start + user.end(), end)
        elif prefix := next((p for p in syntax.joined if word.startswith(p)), None):
            yield _unquoted(text, start + len(prefix), end)


def _unquoted(text: str, start: int, end: int) -> Span:
    quoted = _QUOTED.fullmatch(text, start, end)
    return quoted.span(2) if quoted else (start, end)


def _in_known_forms(given: Text) -> Iterator[Span]:
    for pattern, hints in _COMPILED_FORMS:
        if given.having(hints) and (hints != (":",) or _PGPASS_HINT.search(given.text)):
            for found in pattern.finditer(given.text):
                yield found.span("secret" if found["secret"] else "first")


def _in_columns(given: Text) -> Iterator[Span]:
    """A password column of a CSV file, or of a table that a database's client prints."""
    text, done = given.text, 0
    for header in _HEADER.finditer(text) if given.having(("passw",)) else ():
        separator = max("|,\t", key=header[0].count)
        names = [name.strip('" \r') for name in header[0].split(separator)]
        # Code lists names too, but indents them, or has a space after each comma.
        is_code = separator != "|" and (" " in header[0] or not all(names))
        columns = [n for n, name in enumerate(names) if " " not in name and names_secret(name)]
        if header.start() < done or len(names) < 2 or is_code or names[0].isdigit() or not columns:
            continue
        for row in re.compile(r"\n([^\n]*)").finditer(text, header.end()):
            if re.fullmatch(r"[-+|: =]+\r?", row[1]):
                continue
            if row[1].count(separator) != len(names) - 1:
                break
            done, start = row.end(), row.start(1)
            for n, cell in enumerate(row[1].split(separator)):
                if n in columns and (value := cell.strip('" \r')):
                    yield start + cell.index(value), start + cell.index(value) + len(value)
                start += len(cell) + 1
