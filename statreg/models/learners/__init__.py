"""scikit-learn's estimators behind a formula, and formulas as estimators."""
