"""The table for a paper: few enough columns for one of two on a page, and the rest as marks."""

from avalanche_gln.experiments._measurements import MethodResult
from avalanche_gln.experiments._reporting.statistics import NEAR_CHANCE

_COLUMNS = ("ACC ± CI", "BWT", "Time", "State")
_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    # A long label has to break somewhere.
    "(": r"\allowbreak(",
    "=": r"=\allowbreak{}",
}
_MARKS = {
    r"\approx": "within noise of the best",
    "s": "keeps samples",
    "t": "uses task ids",
    "f": "sees future tasks",
    "u": "untuned",
    r"\dagger": "near chance",
    r"\ddagger": "did not learn an experience",
    "!": "a run failed or diverged",
}


def latex(rows: list[tuple[MethodResult, dict[str, str]]]) -> str:
    """A table as wide as the line, from each row and its cells in the full table."""
    marks = [_marks(method, cells) for method, cells in rows]
    notes = [
        f"$^{{{mark}}}$\\,{text}" for mark, text in _MARKS.items() if any(mark in m for m in marks)
    ]
    note = r"ACC: final accuracy in \%, with its 95\,\% confidence interval; the best in bold."
    lines = [
        r"% Needs \usepackage{booktabs,tabularx}.",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}%",
        r"\noindent\begin{tabularx}{\linewidth}{@{}>{\raggedright\arraybackslash}Xrrrr@{}}",
        r"\toprule",
        r"Method & ACC & BWT & Time & State \\",
        r"\midrule",
        *(_line(cells, own) for (_, cells), own in zip(rows, marks, strict=True)),
        r"\bottomrule",
        r"\end{tabularx}\par\smallskip",
        r"\noindent\parbox{\linewidth}{\scriptsize\raggedright " + note,
        "; ".join(notes) + "." * bool(notes) + r"}\par}",
    ]
    return "\n".join(lines) + "\n"


def _marks(method: MethodResult, cells: dict[str, str]) -> list[str]:
    applies = [
        cells["To best"].startswith("≈"),
        method.keeps_samples,
        method.uses_task_ids,
        method.sees_future,
        method.settings == "untuned",
        NEAR_CHANCE in method.flags,
        any(flag != NEAR_CHANCE for flag in method.flags),
        any(run.error or run.diverged for run in method.runs),
    ]
    return [mark for mark, found in zip(_MARKS, applies, strict=True) if found]


def _line(cells: dict[str, str], marks: list[str]) -> str:
    label = "".join(_ESCAPES.get(character, character) for character in cells["Method"])
    figures = [
        cells[name].replace(" ± ", r"\,$\pm$\,").replace("-", "$-$").replace(" ", r"\,")
        for name in _COLUMNS
    ]
    if cells["To best"] == "best":
        label, figures[0] = rf"\textbf{{{label}}}", rf"\textbf{{{figures[0]}}}"
    raised = "$^{" + r"\,".join(f"{{{mark}}}" for mark in marks) + "}$" if marks else ""
    return " & ".join([label + raised, *figures]) + r" \\"
