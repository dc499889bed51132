"""The operator's page. Only `settings` may be imported by a line that has no page."""
