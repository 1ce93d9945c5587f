# FORWARDER
from memdose_distill.library.importing import import_lessons as import_lessons
