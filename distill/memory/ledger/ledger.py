# FORWARDER
from distill.session.ledger import Ledger as Ledger
