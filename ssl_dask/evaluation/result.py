"""What an evaluation found, and its files."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..report.pages import evaluation_report, framed
from ..storage.files import Location
from .outputs import EVALUATION


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `evaluate`. docs/evaluation.md describes each column and figure."""

    predictions: pd.DataFrame
    """A row for each tested subject in each repeat."""
    subjects: pd.DataFrame
    """A row a tested subject: frames, clinical indices, registration quality and warnings."""
    metrics: dict[str, Any]
    exhibits: Any = None
    """What the report pictures, from one fold."""

    @property
    def accuracy(self) -> float:
        return self.metrics["accuracy"]

    @property
    def scored(self) -> pd.DataFrame:
        """The predictions that the figures count."""
        return self.predictions[self.predictions["left_out"] == ""]

    @property
    def settings(self) -> dict[str, Any]:
        return self.metrics["settings"]

    @property
    def notes(self) -> list[str]:
        """What a reader must know to read the figures rightly."""
        return self.metrics["notes"]

    @property
    def failures(self) -> dict[str, str]:
        """The cause, for each subject that could not be read, registered or diagnosed."""
        return self.metrics["failures"]

    def save(self, directory: Location) -> None:
        """Write predictions.csv, subjects.csv, report.html and metrics.json."""
        files = {
            "predictions.csv": self.predictions,
            "subjects.csv": self.subjects,
            "report.html": evaluation_report(self),
        }
        EVALUATION.write(directory, self.metrics, files)

    def summary(self) -> str:
        """The main figures and the notes, as plain text."""
        metrics = self.metrics
        figures = {
            "Accuracy": with_interval(metrics, "accuracy"),
            "Balanced accuracy": with_interval(metrics, "balanced_accuracy"),
            "SSL features alone": metrics["ssl"] and with_interval(metrics["ssl"], "accuracy"),
            "Indices alone": metrics["indices"] and with_interval(metrics["indices"], "accuracy"),
            "Majority baseline": f"{metrics['majority_baseline']:.3f}",
        }
        for value, part in (metrics["by"] or {}).items():
            name = f"{self.settings['by']} {value} (n={part['subjects']:,})"
            figures[name] = with_interval(part, "accuracy")
        width = max(map(len, figures))
        by_class = pd.DataFrame(
            {name: metrics[name] for name in ("sensitivity", "specificity", "auc")}, dtype=float
        )
        return "\n\n".join(
            [
                f"{metrics['subjects']:,} subjects tested, with 95% intervals:",
                "\n".join(f"{name:{width}}  {text}" for name, text in figures.items() if text),
                by_class.to_string(float_format="{:.3f}".format, na_rep="-"),
                "\n".join(self.notes),
            ]
        )

    def _repr_html_(self) -> str:
        return framed(evaluation_report(self), "Evaluation")

    def __repr__(self) -> str:
        accuracy = with_interval(self.metrics, "accuracy")
        return f"<Evaluation of {self.metrics['subjects']:,} subjects: accuracy {accuracy}>"


def with_interval(scores: dict[str, Any], name: str, digits: int = 3) -> str:
    low, high = scores["intervals"][name]
    return f"{scores[name]:.{digits}f} ({low:.{digits}f}–{high:.{digits}f})"
