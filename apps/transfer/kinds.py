from apps.jobs.registry import register
from apps.transfer.importing import IMPORT_TRACES

register(IMPORT_TRACES)
