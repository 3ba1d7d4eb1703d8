"""The exceptions for invalid input."""


class ArgumentError(ValueError):
    """An argument has an invalid value. The message is the argument's name, then the problem.

    Attributes:
        argument: the name of the public argument.
        problem: the rest of the message, such as "must be finite, not inf".
    """

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(argument, problem)
        self.argument, self.problem = argument, problem

    def __str__(self) -> str:
        return f"{self.argument} {self.problem}"


class BadRowError(ValueError):
    """A row holds a value for which ζ is not defined.

    Attributes:
        row: the row's index, with one entry for each batch axis.
        reason: the invalid value and the rule that it breaks.
    """

    def __init__(self, row: tuple[int, ...], reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason

    def __str__(self) -> str:
        if not self.row:
            return self.reason
        return f"row {self.row[0] if len(self.row) == 1 else self.row}: {self.reason}"
