"""Networks from scikit-learn's fitted estimators, whether live or read from a pickle. It is never imported."""
