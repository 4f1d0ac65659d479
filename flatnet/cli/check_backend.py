"""``flatnet check-backend``"""

from typing import Annotated

from typer import Argument, Exit

from flatnet.cli.console import DISAGREE, show, warn_about_plugins


def check_backend(name: Annotated[str, Argument(metavar="NAME", help="An installed backend.")]) -> None:
    """Run the conformance kit on a backend.

    \b
    Example:
      flatnet check-backend numpy
    """
    from flatnet import testing

    warn_about_plugins()
    conformance = testing.check_backend(name)
    show(conformance)
    if not conformance.ok:
        raise Exit(DISAGREE)
