"""Content hashes, for ids and for the keys that paid work is saved under."""

import hashlib
import json


def digest(*parts: object, length: int = 32) -> str:
    """Hex SHA-256 of JSON values, the same on every machine and for any order of keys."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]
