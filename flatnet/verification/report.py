"""The verdict, as text for people and as JSON for programs."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from flatnet.base.option_names import command, option
from flatnet.base.wording import aligned, counted, json_ready, printable
from flatnet.verification.tally import Worst

Status = Literal["passed", "failed", "skipped", "errored"]
Kind = Literal["backend", "original", "other", "expected"]

SCHEMA = 1


@dataclass(frozen=True)
class Result:
    name: str
    kind: Kind
    status: Status
    rows: int = 0
    """How many rows were compared."""
    worst: Worst | None = None
    layer: int | None = None
    """The first layer that differs, from 1, where one could be isolated."""
    same_class: int | None = None
    reason: str = ""

    @property
    def is_against(self) -> bool:
        """Whether this speaks against a conversion. An original that its runtime cannot run says nothing either way."""
        return self.status == "failed" or (self.kind != "original" and self.status != "passed")


@dataclass(frozen=True)
class Report:
    network: str
    rows: int
    probed: bool
    """Whether the rows were seeded probes, and not the user's."""
    coverage: float | None
    """The share of hidden neurons that were seen both on and off."""
    results: tuple[Result, ...]
    notes: tuple[str, ...]

    @property
    def verdict(self) -> Literal["agree", "disagree", "inconclusive"]:
        compared = [result for result in self.results if result.status in ("passed", "failed")]
        asked_for = [result for result in self.results if result.kind in ("other", "expected")]
        if any(result.status == "failed" for result in compared):
            return "disagree"
        if len(compared) < 2 or any(result not in compared for result in asked_for):
            return "inconclusive"
        return "disagree" if any(result.status == "errored" for result in self.results) else "agree"

    @property
    def ok(self) -> bool:
        return self.verdict == "agree"

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        """Return plain data. Numbers that JSON lacks are the strings ``nan``, ``inf`` and ``-inf``."""
        return {"schema": SCHEMA, "ok": self.ok, "verdict": self.verdict, **json_ready(asdict(self))}

    def __str__(self) -> str:
        source = counted(self.rows, "seeded probe" if self.probed else "input row")
        coverage = "" if self.coverage is None else f"; {self.coverage:.0%} of hidden neurons seen both on and off"
        table = aligned([("", "result", "rows", "error", "allowed", ""), *map(_table_row, self.results)], right=(2,))
        details = [line for result in self.results if result.status == "failed" for line in _failure(result)]
        lines = [
            f"Network {self.network}",
            f"{source}{coverage}",
            "",
            table,
            "",
            *details,
            *self.notes,
            self._summary(),
        ]
        return printable("\n".join(lines))

    def _summary(self) -> str:
        faults = [f"{result.name} {result.status}" for result in self.results if result.status in ("failed", "errored")]
        if self.verdict == "inconclusive":
            return "No verdict: there was not enough to compare."
        if faults:
            return f"The results disagree: {', '.join(faults)}."
        skipped = sum(result.status == "skipped" for result in self.results)
        return f"{len(self.results) - skipped} results agree" + (f"; {skipped} skipped." if skipped else ".")


def _table_row(result: Result) -> tuple[str, ...]:
    if result.worst is None:
        rows = "-" if result.same_class is None else str(result.rows)
        return result.name, result.status, rows, "-", "-", result.reason
    remark = result.reason if result.same_class is None else f"same top class in {result.same_class} of {result.rows}"
    return (
        result.name,
        result.status,
        str(result.rows),
        f"{result.worst.error:.1e}",
        f"{result.worst.allowed:.1e}",
        remark,
    )


def _as_cell(value: float | str) -> str:
    return '"{}"'.format(value.replace('"', '""')) if isinstance(value, str) else repr(value)


def _failure(result: Result) -> Iterator[str]:
    if (worst := result.worst) is None:
        return
    where = f"row {worst.row}" if worst.layer_alone is None else f"with layer {worst.layer_alone} probed alone"
    yield f"{result.name}: {where}, output {worst.output} is {worst.got!r}; the reference is {worst.reference!r}."
    if result.layer is not None:
        yield f"  The first layer that differs is layer {result.layer}."
    elif result.kind == "expected":
        yield f"  If that is far off, check the layout, the activations and any scaling, or run {command('detect')}."
        yield (
            "  If it is close, were the parameters or the inputs saved with few digits? "
            f"{option('atol')} allows for that."
        )
    else:
        yield "  The difference cannot be pinned to one layer."
    row = ",".join(map(_as_cell, worst.input))
    if worst.layer_alone is None:
        yield f"  To reproduce it, give this row as {option('inputs')}: {row}"
    else:
        yield f"  The whole network hides it on these rows. The probe was: {row}"
    yield ""
