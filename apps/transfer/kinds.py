from apps.jobs.registry import register
from apps.transfer.importing import IMPORT_TRACES
from apps.transfer.preparing import PREPARE

register(IMPORT_TRACES)
register(PREPARE)
