# FORWARDER
from distill.llm.local import require_extra as require_extra
from distill.llm.local import serve as serve
from distill.llm.local import slots as slots
from distill.llm.settings import LOCAL_CONTEXT as DEFAULT_CONTEXT
