# FORWARDER
from distill.llm.errors import BadReply as BadReply
from distill.llm.messages import extract_json as json_in
