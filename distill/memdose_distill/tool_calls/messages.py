# FORWARDER
from memdose_distill.tool_calls.error_text import messages_of as messages_of
