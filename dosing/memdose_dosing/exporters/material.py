# FORWARDER
from memdose_dosing.exporters.protocol import Material as Material
from memdose_dosing.exporters.protocol import Files as Files
from memdose_dosing.exporters.protocol import Exporter as Exporter
from memdose_dosing.exporters.protocol import most_that_fit as most_that_fit
from memdose_dosing.exporters.protocol import located as located
