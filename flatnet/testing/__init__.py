"""The conformance kit for backends. In a plugin's tests: ``flatnet.testing.assert_conforms("mine")``."""

from flatnet.testing.kit import Conformance, assert_conforms, check_backend

__all__ = ["Conformance", "assert_conforms", "check_backend"]
