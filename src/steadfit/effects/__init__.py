"""The default estimator with absorbed fixed effects. docs/panels.md explains each step."""
