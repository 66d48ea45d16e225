"""`LinearModel` and `Regression`."""
