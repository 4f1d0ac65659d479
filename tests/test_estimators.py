import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import flatnet

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = np.random.default_rng(0).normal(50, 20, (60, 4))
TARGETS = {
    "binary": np.arange(60) % 2,
    "classes": np.arange(60) % 3,
    "labels": ROWS[:, :3] > 50,
    "value": ROWS[:, 0],
    "values": ROWS[:, :2],
}
SCALERS = [[], [StandardScaler()], [StandardScaler(with_mean=False), "passthrough"], [MinMaxScaler((-1, 2), clip=True)]]


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    ("scalers", "activation"), list(zip(SCALERS, ["logistic", "relu", "tanh", "identity"], strict=True))
)
def test_it_matches_the_estimator(task, scalers, activation):
    is_regression = task.startswith("value")
    model = (MLPRegressor if is_regression else MLPClassifier)(
        hidden_layer_sizes=(5, 3), activation=activation, max_iter=5, random_state=0
    )
    model = (make_pipeline(*scalers, model) if scalers else model).fit(ROWS, TARGETS[task])
    wanted = (model.predict if is_regression else model.predict_proba)(2 * ROWS - 50).reshape(60, -1)
    np.testing.assert_allclose(flatnet.prepare(flatnet.from_sklearn(model))(2 * ROWS - 50), wanted, atol=1e-11)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(PCA(), MLPRegressor()), "PCA"),
        (Ridge(), "Ridge"),
        (MLPRegressor(), "not fitted"),
        (None, "NoneType"),
    ],
)
def test_refusals_by_name(model, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.from_sklearn(model)
