# FORWARDER
from memdose_distill.readers.outcomes import OutcomeRow as Row
from memdose_distill.readers.outcomes import read_rows as read_rows
