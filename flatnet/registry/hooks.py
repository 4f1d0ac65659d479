"""The three hooks. A plugin is a module in the entry-point group ``flatnet`` that implements any of them."""

from collections.abc import Iterable

import pluggy

from flatnet.registry.extension import Extension

hookspec = pluggy.HookspecMarker("flatnet")
hookimpl = pluggy.HookimplMarker("flatnet")


@hookspec
def flatnet_backends() -> Iterable[Extension]:
    """Return the backends that this plugin adds."""
    raise NotImplementedError


@hookspec
def flatnet_formats() -> Iterable[Extension]:
    """Return the model file formats that this plugin adds."""
    raise NotImplementedError


@hookspec
def flatnet_layouts() -> Iterable[Extension]:
    """Return the parameter layouts that this plugin adds."""
    raise NotImplementedError
