"""``flatnet plugins``"""

import flatnet
from flatnet.cli.console import show_report, warn_about_plugins
from flatnet.cli.shared_options import AsJson


def plugins(as_json: AsJson = False) -> None:
    """List the installed backends, formats and layouts.

    \b
    Examples:
      flatnet plugins
      FLATNET_DISABLE_PLUGINS=flatnet-jit flatnet plugins
    """
    show_report(flatnet.plugins(), as_json)
    if not as_json:
        warn_about_plugins()
