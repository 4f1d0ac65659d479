import flatnet
import flatnet.testing


def test_conforms():
    flatnet.testing.assert_conforms("example")


def test_joins_verification():
    report = flatnet.verify(flatnet.Network([2, 2, 1], [1, 1, 1, 1, 0, -1, 1, -2, 0]))
    assert {result.name: result.status for result in report.results}["example"] == "passed"
