# FORWARDER
from dosing.tool_errors import looks_failed as looks_failed
