"""A project as files that run without sdp-dagster: Lakeflow SQL, and a bundle."""
