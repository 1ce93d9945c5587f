# FORWARDER
from memdose_dosing.text import content_words as content_words
from memdose_dosing.text import identifiers as identifiers
from memdose_dosing.text import numbers as numbers
from memdose_dosing.text import stem as _stem
