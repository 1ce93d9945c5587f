# FORWARDER
from memdose_distill.merge.records import LibrarySnapshot as Book
from memdose_distill.merge.records import lesson_id as lesson_id
