# FORWARDER
from memdose_distill.tool_calls.error_text import GAP as GAP
from memdose_distill.tool_calls.error_text import error_template as error_template
from memdose_distill.tool_calls.error_text import mask as mask
from memdose_distill.tool_calls.error_text import whole as whole
