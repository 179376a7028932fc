"""The outcomes as tables, as Markdown, and as the paper's figure."""

import io
from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ...report import draw_roc
from ..metrics import compare, is_right, score
from .bench import Bench, Outcome, describe
from .experiments import NO_SELECTION, PAPER_PARAMETERS, SSL, Run, published

Outcomes = dict[Run, Outcome]

# A median is not moved by the first fit's compilation.
COSTS = {
    "fit_seconds": "median",
    "fit_cpu_seconds": "median",
    "peak_mb": "max",
    "added_mb": "median",
}


def accuracy_table(outcomes: Outcomes, bench: Bench) -> pd.DataFrame:
    """A row a run. Each is compared, subject by subject, with SSL on the same subjects."""
    rows = []
    for run, outcome in outcomes.items():
        scores, units = _scores(outcome, bench)
        fits = outcome.fits.reindex(columns=["total", "saab", "training_accuracy", *COSTS])
        low, high = scores["intervals"]["accuracy"]
        ssl = outcomes[Run(SSL, run.fraction, run.distinct, run.depth)]
        paired = compare(is_right(outcome.rows), is_right(ssl.rows), units, bench.seed)
        rows.append(
            {
                "method": run.name,
                **({"layers": run.depth} if run.depth else {"fraction": run.fraction}),
                "accuracy": scores["accuracy"],
                "parameters": fits["total"].max(),
                "paper_accuracy": published(run),
                "paper_parameters": None if run.depth else PAPER_PARAMETERS.get(run.method),
                "accuracy_low": low,
                "accuracy_high": high,
                "balanced_accuracy": scores["balanced_accuracy"],
                "difference_from_ssl": paired["difference"],
                "p_value": paired["p_value"],
                "subjects": scores["subjects"],
                "refused": outcome.rows["predicted"].isna().sum(),
                "saab_parameters": fits["saab"].max(),
                "masks": "use" if outcome.rows["mask_used"].any() else "ignore",
                "grid": next(iter(outcome.fits.get("grid", [])), None),
                **fits[list(COSTS)].agg(COSTS).round(2),
                "training_accuracy": fits["training_accuracy"].mean(),
            }
        )
    counts = ("parameters", "paper_parameters", "saab_parameters")
    return pd.DataFrame(rows).astype(dict.fromkeys(counts, "Int64") | {"paper_accuracy": float})


def auc_table(outcomes: Outcomes, bench: Bench) -> pd.DataFrame:
    rows = []
    for run, outcome in outcomes.items():
        scores, _ = _scores(outcome, bench)
        for name, auc in scores["auc"].items():
            low, high = scores["intervals"]["auc"][name] or (None, None)
            rows.append((describe(run), name, auc, low, high))
    return pd.DataFrame(rows, columns=["panel", "class", "auc", "auc_low", "auc_high"])


def _scores(outcome: Outcome, bench: Bench) -> tuple[dict[str, Any], Any]:
    units = bench.sample.table["unit"][outcome.rows["subject"]].to_numpy()
    return score(outcome.rows, bench.classes, units, bench.seed), units


def roc_figure(outcomes: Outcomes, classes: list[str]) -> bytes:
    """A PNG with a panel for each run."""
    figure = Figure(figsize=(8.4, 8), layout="constrained")
    for number, (run, outcome) in enumerate(outcomes.items()):
        axes = figure.add_subplot(2, 2, number + 1)
        draw_roc(axes, outcome.rows, classes)
        axes.set_title(f"({ascii_lowercase[number]}) {describe(run)}")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def table2_markdown(table: pd.DataFrame) -> str:
    table = table.assign(cell=_accuracy_cells(table), share=table["fraction"].map("{:.0%}".format))
    full = table[table["fraction"] == 1].set_index("method")
    costs = pd.DataFrame(
        {
            "Subjects": full["subjects"],
            "Masks": full["masks"],
            "Grid": full["grid"],
            "Parameters": _formatted(full["parameters"], "{:,.0f}"),
            "Of them Saab": _formatted(full["saab_parameters"], "{:,.0f}"),
            "Paper's parameters": _formatted(full["paper_parameters"] / 1e6, "{:g} M"),
            "Fit, CPU s": _formatted(full["fit_cpu_seconds"], "{:.1f}"),
            "Peak, MB": _formatted(full["peak_mb"], "{:,.0f}"),
            "Added by the fit": _formatted(full["added_mb"], "{:,.0f}"),
            "Against SSL": _formatted(full["difference_from_ssl"], "{:+.2f}")
            + _formatted(full["p_value"], " (p = {:.2g})"),
        }
    )
    costs.loc[costs.index.isin([Run(SSL).name, Run(SSL, distinct=True).name]), "Against SSL"] = ""
    seconds = full["fit_cpu_seconds"]
    change = seconds[NO_SELECTION.name] / seconds[SSL.name] - 1
    saving = f"Leaving out CE-FS changed the CPU time of a fit by {change:+.0%} (paper: +18%).\n"
    return "\n".join([_markdown(_wide(table, "method", "share")), _markdown(costs), saving])


def table3_markdown(table: pd.DataFrame) -> str:
    table = table.assign(cell=_accuracy_cells(table), depth=table["layers"].map("{} layers".format))
    return _markdown(_wide(table, "method", "depth"))


def auc_markdown(table: pd.DataFrame) -> str:
    return _markdown(_wide(table.assign(cell=_intervals(table, "auc")), "panel", "class"))


def _formatted(values: pd.Series, pattern: str) -> pd.Series:
    texts = ["" if pd.isna(value) else pattern.format(value) for value in values]
    return pd.Series(texts, values.index)


def _intervals(table: pd.DataFrame, name: str) -> pd.Series:
    low, high = (table[f"{name}_{end}"] for end in ("low", "high"))
    interval = _formatted(low, " ({:.2f}–") + _formatted(high, "{:.2f})")
    return _formatted(table[name], "{:.2f}") + interval


def _accuracy_cells(table: pd.DataFrame) -> pd.Series:
    return _intervals(table, "accuracy") + _formatted(table["paper_accuracy"], ", paper {:.2f}")


def _wide(table: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    wide = table.pivot(index=rows, columns=columns, values="cell")
    return wide.loc[table[rows].unique(), table[columns].unique()]


def _markdown(table: pd.DataFrame) -> str:
    def line(cells: Iterable[Any]) -> str:
        texts = ("" if pd.isna(cell) else escape_markdown(str(cell)) for cell in cells)
        return f"| {' | '.join(texts)} |\n"

    header = [str(table.index.name).capitalize(), *table.columns]
    return "".join(map(line, [header, ["---"] * len(header), *table.itertuples()]))


def escape_markdown(text: str) -> str:
    """Users' labels and ids stay text."""
    return "".join(f"\\{sign}" if sign in "\\|<>[]*_`" else sign for sign in " ".join(text.split()))
