"""Why a statistic gives no answer. The messages are written for users."""


class NotEstimable(ValueError):
    """The data are too few, or of the wrong design, for this statistic."""


class BadParameter(ValueError):
    """A parameter of an analysis is unknown or out of range."""
