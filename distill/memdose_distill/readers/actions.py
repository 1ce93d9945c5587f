# FORWARDER
from memdose_distill.readers.text_calls import is_observation as is_observation
