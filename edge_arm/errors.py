"""The exceptions that edge-arm raises. Each message is one displayable line: the cause, then the remedy."""


class EdgeArmError(Exception):
    """The base class of all edge-arm exceptions."""


class InputError(EdgeArmError, ValueError):
    """A message, file, setting or argument is invalid."""


class ModelError(EdgeArmError):
    """A model could not be downloaded, loaded or run."""


class StoreError(EdgeArmError):
    """The store could not be read or written. Committed data is intact unless the message states otherwise."""


class DiskFullError(StoreError):
    """The disk has insufficient free space for the write."""


class BudgetError(StoreError):
    """The write exceeds the budget even after all evictable memories are evicted."""


class ReadOnlyError(StoreError):
    """The store's file system or directory is read-only. Reads still succeed."""


class DamagedError(StoreError):
    """The store's files are corrupt or missing. `repair` recovers the readable data."""


WRITE_REJECTION_ERRORS = (BudgetError, DiskFullError, ReadOnlyError)
"""Errors after which the store is unchanged and still readable."""
