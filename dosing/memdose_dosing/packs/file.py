# FORWARDER
from memdose_dosing.pack_file import write_pack as write_pack
from memdose_dosing.pack_file import pack_bytes as pack_bytes
from memdose_dosing.pack_file import read_pack as load_pack
from memdose_dosing.pack_file import FORMAT as FORMAT
from memdose_dosing.pack_file import FORMAT_VERSION as FORMAT_VERSION
