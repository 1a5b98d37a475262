"""The project's data files and its table-like tests, which are the same in every run."""

import random
from datetime import date, timedelta

SEED = 7
DAYS = [date(2024, 1, 1) + timedelta(n) for n in range(182)]
NAMES = "Harbour Linden Northgate Kestrel Marlow Juniper Oakfield Tern Bramble Foxglove Quay Wren"
TRADES = {
    "Bakery": "food",
    "Grocers": "food",
    "Coffee Roasters": "food",
    "Stationers": "office",
    "Print Works": "office",
    "Couriers": "shipping",
    "Freight": "shipping",
    "Taxis": "travel",
    "Hotel": "travel",
    "Timber Yard": "materials",
    "Hardware": "materials",
    "Gallery": None,
}
PAYEES = [f"{name} {trade}" for name in NAMES.split() for trade in TRADES]
MEMOS = ["card payment", "standing order", "invoice settled", "workshop supplies", "trade fair", ""]
SUBSCRIPTIONS = {"Nimbus Hosting": -2900, "Ledgerline Software": -4500, "Signal Telecom": -3850}
RATES = {"CHF": 1.05, "DKK": 0.134, "GBP": 1.17, "NOK": 0.087, "SEK": 0.088, "USD": 0.92}


def write_samples(project):
    chance = random.Random(SEED)
    alder = _payments(chance, "A", 150)
    for month in range(1, 7):
        for day, (payee, cents) in enumerate(SUBSCRIPTIONS.items(), 3):
            alder.append((date(2024, month, day), cents, payee, f"A{month}{day}118", "monthly"))
    alder.append((date(2024, 4, 19), -4500, "Ledgerline Software", "A77304", "monthly"))
    alder.sort()
    files = {
        "data/alder-1.csv": _alder(alder[:100]),
        "data/alder-2.csv": _alder(alder[75:]),
        "data/birch.txt": _birch(chance, _payments(chance, "B", 150)),
        "data/cedar.dat": _cedar(chance, _payments(chance, "C", 150)),
        "data/rates.csv": _rates(chance),
        "data/rules.txt": _rules(chance),
        "tests/__init__.py": [],
        "tests/test_money.py": _tests(chance),
    }
    for name, lines in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("".join(f"{line}\n" for line in lines))


def _payments(chance, bank, count):
    for_sale = [chance.random() < 0.12 for _ in range(count)]
    amounts = [chance.randint(9000, 480000) if s else -chance.randint(150, 42000) for s in for_sale]
    refs = [f"{bank}{number}" for number in chance.sample(range(80000, 99999), count)]
    return sorted(
        (chance.choice(DAYS), cents, chance.choice(PAYEES), ref, chance.choice(MEMOS))
        for cents, ref in zip(amounts, refs, strict=True)
    )


def _alder(payments):
    yield "date,amount,currency,payee,reference,memo"
    for day, cents, payee, ref, memo in payments:
        yield f"{day},{cents / 100:.2f},EUR,{payee},{ref},{memo}"


def _birch(chance, payments):
    yield from ["# Birch Bank, business account", "Booked;Status;Payee;Purpose;Amount;Side;Ref"]
    for day, cents, payee, ref, memo in payments:
        amount = f"{abs(cents) / 100:,.2f}".translate(str.maketrans(",.", ".,"))
        status = chance.choices(["BOOKED", "PENDING"], [15, 1])[0]
        payee = payee.replace(" ", chance.choice([" ", " ", "   "]))
        purpose = chance.choice([memo, f'"{memo}; order {chance.randint(1000, 9999)}"'])
        yield f"{day:%d.%m.%Y};{status};{payee};{purpose};{amount};{'HS'[cents < 0]};{ref}"


def _cedar(chance, payments):
    yield "!Cedar card statement"
    for day, cents, payee, ref, memo in payments:
        amount = f"{abs(cents) / 100:,.2f}"
        yield from [f"D {day:%m/%d/%Y}", f"T ({amount})" if cents < 0 else f"T {amount}"]
        yield from [f"C {chance.choice(list(RATES))}"] * (chance.random() < 0.7)
        yield from [f"P {payee}", f"N {ref}", *[f"M {memo}"] * bool(memo)]
        yield from [f"M receipt {chance.randint(100, 999)} is on file"] * (chance.random() < 0.4)
        yield from [f"X terminal {chance.randint(10**7, 10**8)}", "^"]


def _rates(chance):
    yield "date,currency,rate"
    for day in DAYS:
        if day.weekday() < 5 and day not in (date(2024, 3, 29), date(2024, 4, 1)):
            for currency, rate in RATES.items():
                yield f"{day},{currency},{rate * chance.uniform(0.98, 1.02):.4f}"


def _rules(chance):
    yield "# The trades come first, and then the exceptions."
    yield from (f"{trade.lower()} => {kind}" for trade, kind in TRADES.items() if kind)
    yield from (f"{payee} => subscriptions" for payee in SUBSCRIPTIONS)
    for payee in chance.sample(PAYEES, 70):
        kind = chance.choice(["events", "repairs", "marketing", "training"])
        yield from ["", f"# Agreed with accounting on {chance.choice(DAYS)}.", f"{payee} => {kind}"]


def _tests(chance):
    yield from ["import unittest", "", "from tally import format_amount, parse_amount", "", ""]
    yield "class AmountTest(unittest.TestCase):"
    for cents in sorted(chance.sample(range(-300000, 300000), 24)):
        name = f"{'debit' if cents < 0 else 'credit'}_of_{abs(cents)}_cents"
        yield f"    def test_a_{name}_is_read_and_written(self):"
        yield f'        self.assertEqual(parse_amount("{cents / 100:.2f}"), {cents})'
        yield f'        self.assertEqual(format_amount({cents}), "{cents / 100:,.2f}")\n'
