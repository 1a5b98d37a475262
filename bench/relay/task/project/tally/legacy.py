"""What the payroll export uses."""


def scale(cents, rate):
    return round(cents * float(rate))


def table(header, rows):
    """Lay out rows in columns, all of them flush left."""
    rows = [header, *rows]
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(" | ".join(map(str.ljust, map(str, row), widths)) for row in rows)
