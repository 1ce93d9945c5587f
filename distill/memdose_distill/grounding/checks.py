# FORWARDER
from memdose_distill.grounding.ground import screen as screen
from memdose_distill.grounding.ground import screen_quoted as screen_quoted
