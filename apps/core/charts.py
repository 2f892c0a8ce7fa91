from typing import Any

Chart = dict[str, Any]
"""Observable Plot's options, as frontend/src/chart.ts draws them."""
