"""The one kind of error that users should ever see."""


class MicrotessError(ValueError):
    """Something that the user can put right. The message is one sentence that says how."""


class Cancelled(MicrotessError):
    """The user stopped the work."""
