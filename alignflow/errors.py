"""Errors that users can act on. Each message names the file, the place and the remedy."""


class AlignflowError(Exception):
    """A fault whose message is all that the user needs: no traceback is shown."""


class InputError(AlignflowError, ValueError):
    """The data, a model file or an option is wrong. Trying again cannot help."""


class StorageError(AlignflowError):
    """A store could not be read or written. Trying again may help."""


class ClusterError(AlignflowError):
    """The cluster could not be reached or could not do the work. Trying again may help."""
