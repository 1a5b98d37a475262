"""What all readers produce."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Transaction:
    day: date
    cents: int  # Money that leaves the account is negative.
    currency: str
    payee: str
    ref: str  # A reference is unique only within one bank.
    memo: str = ""
    bank: str = "alder"
    category: str = ""
