# FORWARDER
from memdose_distill.records import Checked as Checked
from memdose_distill.records import Citation as Citation
from memdose_distill.records import Lesson as Lesson
