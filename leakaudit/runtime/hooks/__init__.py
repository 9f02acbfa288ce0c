"""Patches scikit-learn and joblib, to trace the calls that libraries make."""
