# FORWARDER
from memdose_dosing.selector import Advice as Advice
from memdose_dosing.selector import Selector as Advisor
