"""Secrets under a label in another language than English."""

import re
from collections.abc import Iterator

from distill.redaction.text import Text

LABELS = (
    *("passwort", "kennwort", "mot de passe", "senha", "wachtwoord", "salasana", "parola"),
    *("heslo", "passord", "adgangskode", "kata sandi", "contrasena", "haslo"),
    *("contraseña", "hasło", "lösenord", "şifre", "jelszó", "mật khẩu", "κωδικός", "пароль"),
    *("токен", "密码", "密碼", "口令", "密钥", "秘钥", "金鑰", "令牌", "パスワード", "トークン"),
    *("비밀번호", "암호", "كلمة المرور", "סיסמה", "पासवर्ड", "รหัสผ่าน"),
)
_VALUE = re.compile(
    r"""[\\"'`*]{0,3}(?:\s?(?P<link>[:=\uff1a])"""
    r"""|(?: (?:ist|lautet|es|est|é|is|è)|[是为為は는가])[:\uff1a]?)"""
    r"""[ \t*]{0,9}(?P<quote>\\?["'`「«])?"""
    r"""(?P<value>(?(quote)[^"'`」»\\\n]|[^\s"'`\\\u3000-\u9fff\uff00-\uffef]){4,200})"""
)
_LINE_ENDS = re.compile(r"[ \t]*(?:$|\r|\\n)", re.MULTILINE)


def secrets_in_other_languages(given: Text) -> Iterator[tuple[int, int]]:
    text, lowered = given.text, given.lowered
    for label in given.having(LABELS):
        at = lowered.find(label)
        while at >= 0:
            if found := _VALUE.match(text, at + len(label)):
                value = found["value"] if found["quote"] else found["value"].rstrip(".,")
                # A word is a password only where it is given as one: "Passwort: darf nicht leer".
                stated = found["quote"] or (found["link"] and _LINE_ENDS.match(text, found.end()))
                if " " not in value and (stated or not value.isalpha()):
                    yield found.start("value"), found.start("value") + len(value)
            at = lowered.find(label, at + 1)
