"""The static site that `regress dashboard` writes, from the templates in `dashboards/`."""
