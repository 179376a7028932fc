"""A real Jupyter kernel, on loopback."""

from pathlib import Path

import pytest

CELLS = {
    "setup": """
import ssl_dask as sd
from ssl_dask import report
from ssl_dask.execution import progress
from tests.evaluation.toys import toy_fields
progress.QUIET_SECONDS = 0
fields = toy_fields((4, 4))
""",
    "result": "result = sd.evaluate(fields, folds=2); result",
    "figure": "report.plot_confusion(result)",
    "model": "model = sd.CardiacClassifier().fit(fields); model",
    "explanation": "model.explain(fields[0])",
}


def test_results_figures_and_progress_show_in_a_notebook():
    nbclient, formats = pytest.importorskip("nbclient"), pytest.importorskip("nbformat").v4
    notebook, updates = (
        formats.new_notebook(cells=[*map(formats.new_code_cell, CELLS.values())]),
        [],
    )

    class Watching(nbclient.NotebookClient):
        def process_message(self, message, *cell):
            updates.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *cell)

    Watching(notebook, timeout=300).execute(cwd=Path(__file__).parents[2])
    shown = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}
    assert "Confusion matrix" in shown["result"][-1].data["text/html"]
    assert shown["figure"][-1].data["image/png"].startswith("iVBOR")
    assert "Learned parameters" in shown["model"][-1].data["text/html"]
    assert "log-odds" in shown["explanation"][-1].data["text/html"]
    assert any("<progress" in update for update in updates)
    outputs = [output for cell in shown.values() for output in cell]
    assert not [
        each for each in outputs if each.output_type == "stream" or "<progress" in str(each)
    ]
