# FORWARDER
from distill.redaction.redact import allowed_values as allowed_values
