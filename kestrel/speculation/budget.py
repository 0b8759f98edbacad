"""Bound the time that guessing can lose, whatever its estimates promise (appendix 33)."""

from dataclasses import dataclass

ALLOWANCE = 0.005  # the share of the model's time that may be lost
OVERDRAFT, MOST_SAVED = 8, 50  # in steps of one row


@dataclass
class Budget:
    """What guessing has saved, less what it has cost, in seconds.

    It belongs to the engine, so that each new request cannot lose the overdraft again.
    """

    balance: float = 0
    loan: float = 0

    def allow(self, model_seconds: float) -> None:
        self.balance += ALLOWANCE * model_seconds

    def lend(self, seconds: float) -> None:
        """A draft model must read a prompt before it can gain. The longest reading is on loan."""
        self.loan = max(self.loan, seconds)

    def is_open(self, step_seconds: float) -> bool:
        """Savings are capped, so that a good hour cannot pay for a bad one."""
        self.balance = min(self.balance, MOST_SAVED * step_seconds)
        return self.balance + self.loan + OVERDRAFT * step_seconds > 0
