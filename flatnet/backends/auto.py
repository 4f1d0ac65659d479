"""Find a backend by name, or the one that expects to finish first."""

import copy
from numbers import Integral
from operator import itemgetter

from flatnet.backends.numpy import NumpyBackend
from flatnet.backends.numpy_or_onnx import MixedBackend
from flatnet.base.errors import UnsupportedError, UsageError
from flatnet.base.option_names import command
from flatnet.base.wording import excerpt
from flatnet.interfaces.backend import Backend, may_round, objection
from flatnet.network.network import Network
from flatnet.network.population import Population
from flatnet.network.sizes import count_params
from flatnet.registry.catalogues import installed

AUTO = "auto"
_ENDLESS = 10**15  # The work to plan for when a network is prepared for any number of calls.


def get_backend(name: str | Backend) -> Backend:
    """Return an installed backend by name."""
    if isinstance(name, type):
        raise UsageError(f"Expected a backend or its name, but got a class. Pass {name.__name__}() instead.")
    return name if isinstance(name, Backend) else installed(Backend).get(name)


def choose_backend(
    name: str | Backend, subject: Network | Population, rows: int | None = None, threads: int | None = None
) -> Backend:
    """Return the named backend or, for ``auto``, the one that expects to finish ``rows`` rows first."""
    is_auto = isinstance(name, str) and name.lower() == AUTO
    backend = _fastest(subject, rows) if is_auto else get_backend(name)
    if threads is not None:
        backend = copy.copy(backend)
        backend.threads = check_threads(threads)
    return backend


def check_threads(threads: int | None) -> int | None:
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise UsageError(f"Threads must be a positive integer or None, not {excerpt(threads)}.")
    return None if threads is None else int(threads)


def _is_for_mixing(backend: Backend, subject: Network | Population) -> bool:
    return type(backend) is NumpyBackend and isinstance(subject, Network)


def _fastest(subject: Network | Population, rows: int | None) -> Backend:
    work = _ENDLESS if rows is None else rows * count_params(subject.sizes)
    offers = [(each.estimate_seconds(subject.sizes, work), each) for each in installed(Backend)]
    for _, backend in sorted([offer for offer in offers if offer[0] is not None], key=itemgetter(0)):
        if not may_round(backend) and not objection(backend, subject):
            return MixedBackend() if rows is None and _is_for_mixing(backend, subject) else backend
    raise UnsupportedError(f"No installed backend can run this network. {command('plugins')} shows what is loaded.")
