# FORWARDER
from memdose_dosing.scope import holds_in as holds_in
from memdose_dosing.scope import as_shown_in as as_shown_in
from memdose_dosing.scope import named_project as named_project
from memdose_dosing.scope import project_at as project_at
from memdose_dosing.scope import Project as Project
