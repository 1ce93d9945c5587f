# FORWARDER
from memdose_distill.readers.files import BadFile as BadFile
from memdose_distill.readers.files import children as children
from memdose_distill.readers.files import expand as expand
from memdose_distill.readers.files import is_log_name as is_log_name
from memdose_distill.readers.files import open_bytes as open_bytes
from memdose_distill.readers.files import text_chunks as text_chunks
