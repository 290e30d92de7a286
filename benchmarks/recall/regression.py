"""Logistic regression on a few dense features."""

import numpy as np

STEP_COUNT = 15


def fit_dense_regression(
    features: np.ndarray, labels: np.ndarray, decay: float, sample_weights: np.ndarray | float = 1
) -> np.ndarray:
    """Return the bias, then one weight per column of `features`. Uses Newton's method with an L2 penalty of `decay`."""
    matrix = np.column_stack([np.ones(len(features)), features])
    weights, penalty = np.zeros(matrix.shape[1]), np.diag([1e-6, *[decay] * features.shape[1]])
    for _ in range(STEP_COUNT):
        probabilities = (1 + np.tanh(matrix @ weights / 2)) / 2
        gradient = (sample_weights * (probabilities - labels)) @ matrix + penalty @ weights
        hessian = (matrix.T * (sample_weights * probabilities * (1 - probabilities))) @ matrix + penalty
        weights -= np.linalg.solve(hessian, gradient)
    return weights
