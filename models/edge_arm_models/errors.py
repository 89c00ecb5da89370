"""The exception type of this package."""


class ModelBackendError(Exception):
    """A model could not be downloaded, loaded or run. The message states the cause and the remedy."""
