"""Run every check on one backend, and report."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from flatnet.backends.auto import get_backend
from flatnet.base.errors import UnsupportedError, describe
from flatnet.base.wording import aligned, counted, printable
from flatnet.interfaces.backend import Backend
from flatnet.testing.checks import Fault, checks_for


class Outcome(NamedTuple):
    check: str
    status: Literal["passed", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class Conformance:
    backend: str
    outcomes: tuple[Outcome, ...]

    @property
    def ok(self) -> bool:
        return all(outcome.status == "passed" for outcome in self.outcomes)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        failures = sum(outcome.status == "failed" for outcome in self.outcomes)
        verdict = f"failed {failures} of" if failures else "passed all"
        return printable(
            f"{aligned(self.outcomes)}\n\n{self.backend} {verdict} {counted(len(self.outcomes), 'check')}."
        )


def check_backend(backend: str | Backend) -> Conformance:
    """Check a backend, given by name or as an instance, on everything that it declares."""
    backend = get_backend(backend)
    if reason := backend.unavailable():
        raise UnsupportedError(f"The backend {backend.name} cannot be checked here: {reason}.")
    outcomes = []
    for name, check in checks_for(backend):
        try:
            check()
        except Exception as error:
            outcomes.append(Outcome(name, "failed", str(error) if isinstance(error, Fault) else describe(error)))
        else:
            outcomes.append(Outcome(name, "passed"))
    return Conformance(backend.name, tuple(outcomes))


def assert_conforms(backend: str | Backend) -> None:
    """Raise `AssertionError`, with the whole report, unless the backend passes every check."""
    __tracebackhide__ = True
    if not (conformance := check_backend(backend)):
        raise AssertionError(f"\n{conformance}")
