# FORWARDER
from memdose_dosing.exporters.protocol import existing as existing
from memdose_dosing.exporters.protocol import with_block as with_block
from memdose_dosing.exporters.protocol import whole_files as whole_files
from memdose_dosing.exporters.protocol import leftovers as leftovers
from memdose_dosing.exporters.protocol import BEGIN as BEGIN
from memdose_dosing.exporters.protocol import END as END
from memdose_dosing.exporters.protocol import BLOCK_NOTE as BLOCK_NOTE
from memdose_dosing.exporters.protocol import GENERATED as GENERATED
