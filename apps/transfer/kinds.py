from apps.jobs.registry import register
from apps.transfer.exporting import EXPORT
from apps.transfer.importing import IMPORT_TRACES
from apps.transfer.preparing import PREPARE
from apps.transfer.zoning import IMPORT_ZONES

register(IMPORT_TRACES)
register(IMPORT_ZONES)
register(PREPARE)
register(EXPORT)
