# FORWARDER
from memdose_dosing.text import without_home as without_home
from memdose_dosing.text import without_controls as without_controls
from memdose_dosing.text import map_text as map_text
from memdose_dosing.text import T as T
from memdose_dosing.text import HOME as HOME
