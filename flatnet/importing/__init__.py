"""From a graph, an estimator or loose arrays to a network."""
