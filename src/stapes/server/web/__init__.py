"""Everything that is served over HTTP: the API, the dashboard and the phone page."""
