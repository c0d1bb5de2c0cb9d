import pytest

from hipposeg.report.figures import save_figure
from hipposeg.training import curves


@pytest.fixture(autouse=True)
def last_curves(monkeypatch):
    """A run's curves are built after each fold, but rendered only when a test calls this."""
    figures = []
    monkeypatch.setattr(curves, "save_figure", lambda *given: figures.append(given))
    return lambda: save_figure(*figures[-1])
