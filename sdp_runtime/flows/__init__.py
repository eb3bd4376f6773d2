"""DataFrame builders that hold for any engine. They use only the public DataFrame API."""
