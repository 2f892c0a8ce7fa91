"""The science, free of Django and Celery. From a notebook, ``ml.run`` runs any kind of job: see docs/notebooks.md."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ml.notebook import InputError, Result, run

__all__ = ["InputError", "Result", "run"]


def __getattr__(name: str) -> Any:
    """Imported on first use, since every command imports this package, and few can wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'ml' has no attribute '{name}'")
    from ml import notebook

    return getattr(notebook, name)
