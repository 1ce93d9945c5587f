# FORWARDER
from memdose_distill.readers.files import LogFile as Log
from memdose_distill.readers.protocol import RunDraft as Draft
