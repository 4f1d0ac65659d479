"""The three hooks. A plugin is a module in the entry-point group ``flatnet`` that implements any of them."""

from collections.abc import Iterable

import pluggy

from flatnet.interfaces.backend import Backend
from flatnet.interfaces.format import Format
from flatnet.network.layouts import Layout

hookspec = pluggy.HookspecMarker("flatnet")
hookimpl = pluggy.HookimplMarker("flatnet")


@hookspec
def flatnet_backends() -> Iterable[Backend]:
    """Return the backends that this plugin adds."""
    raise NotImplementedError


@hookspec
def flatnet_formats() -> Iterable[Format]:
    """Return the model file formats that this plugin adds."""
    raise NotImplementedError


@hookspec
def flatnet_layouts() -> Iterable[Layout]:
    """Return the parameter layouts that this plugin adds."""
    raise NotImplementedError
