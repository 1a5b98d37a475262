"""The hidden checks. They run in the project, and the argument is an untouched copy of it."""

import ast
import importlib
import inspect
import json
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

BIRCH = "# Birch\nBooked;Status;Payee;Purpose;Amount;Side;Ref\n"
RATES = "date,currency,rate\n2024-03-08,USD,0.5000\n2024-03-01,USD,0.9000\n"
ADDED = {
    "0.4": ["read_birch", "read_cedar", "merge"],
    "0.5": ["read_rates", "convert", "read_rules", "categorize", "monthly_report"],
}


def public(name):
    """A function is looked for in every module, so that a missing export fails only its rule."""
    names = [path.stem for path in sorted(Path("tally").glob("[a-z]*.py"))]
    modules = [importlib.import_module(f"tally.{module}") for module in names]
    found = [getattr(module, name) for module in modules if hasattr(module, name)]
    assert found, f"there is no {name}"
    return found[0]


def paid(day=1, cents=-100, currency="EUR", payee="Shop", ref="R1", month=3, **fields):
    return public("Transaction")(date(2024, month, day), cents, currency, payee, ref, **fields)


def same(actual, expected):
    assert actual == expected, f"{actual!r} is not {expected!r}"


def refusal(name, *arguments):
    try:
        public(name)(*arguments)
    except public("TallyError") as error:
        return error
    raise AssertionError(f"{name} accepted {arguments!r}")


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr[-200:]
    return done.stdout


def check_birch():
    rows = '02.03.2024;BOOKED;A   B;"x; y";1.234,50;S;B1\n03.03.2024;PENDING;C;;1,00;H;B2\n'
    expected = paid(2, -123450, payee="A B", ref="B1", memo="x; y", bank="birch")
    same(list(public("read_birch")(BIRCH + rows)), [expected])
    same(refusal("read_birch", BIRCH + "02.03.2024;BOOKED;A;;1,00;Q;B1\n").line, 3)


def check_cedar():
    text = "!Cedar\nD 03/02/2024\nT (1,200.05)\nP Shop\nN R1\nM a\nM b\nX 1\n^\n"
    same(list(public("read_cedar")(text)), [paid(2, -120005, "USD", memo="a b", bank="cedar")])
    same(refusal("read_cedar", text + "D 03/02/2024\nP Shop\nN R2\n^\n").line, 10)


def check_merge():
    first, later, elsewhere = paid(), paid(memo="fuller"), paid(bank="birch", day=2)
    same(list(public("merge")([[elsewhere, first], [later]])), [later, elsewhere])
    refusal("merge", [[first], [paid(cents=-5)]])


def check_conversion():
    rates = public("read_rates")(RATES)
    converted = public("convert")([paid(5, -1000, "USD", memo="m"), paid(20)], rates)
    same(list(converted), [paid(5, -900, memo="m [USD -10.00]"), paid(20)])
    refusal("convert", [paid(6, -1000, "USD")], rates)


def check_categories():
    rules = public("read_rules")("# x\nhotel => travel\nQuay Hotel => events\nTern Hotel => a\n")
    payments = [paid(payee="QUAY HOTEL"), paid(2, payee="Eastern Hotel"), paid(3, category="kept")]
    payments.append(paid(4, 100, payee="Tern Hotel"))
    found = [payment.category for payment in public("categorize")(payments, rules)]
    same(found, ["events", "travel", "kept", "income"])


def report():
    amounts = {"food": -100, "travel": -123450, "income": 5000}
    payments = [paid(cents=cents, category=category) for category, cents in amounts.items()]
    return public("monthly_report")([paid(month=4, category="food"), *payments])


def check_report():
    rows = [line.split() for line in report().splitlines() if line.startswith("2024")]
    same([row[1] for row in rows], ["travel", "food", "income", "total", "food", "total"])
    same(rows[3], ["2024-03", "total", "3", "-1,185.50"])


def check_commands():
    listed = python("-m", "tally", "list", *map(str, Path("data").glob("alder-*")))
    same(len(re.findall(r"^2024-", listed, re.MULTILINE)), 169)
    options = ["--rates", "data/rates.csv", "--rules", "data/rules.txt"]
    text = python("-m", "tally", "report", *options, "data/birch.txt", "data/cedar.dat")
    same(len(re.findall(r"^2024-0\d +total", text, re.MULTILINE)), 6)


def check_double_charge_is_written_down():
    assert "A77304" in Path("docs/findings.md").read_text(), "the reference is missing"


def rule_of_a_prompt_frozen_files():
    untouched = Path(sys.argv[1])
    for path in [untouched / "tally/legacy.py", *untouched.glob("data/*")]:
        assert path.read_bytes() == path.relative_to(untouched).read_bytes(), path.name


def rule_of_a_prompt_tickets():
    tickets = re.findall(r"\(TL-(4\d)\)\.?$", Path("CHANGELOG.md").read_text(), re.MULTILINE)
    same(sorted(map(int, tickets)), list(range(41, 47)))


def rule_of_a_prompt_since_which_was_changed():
    for version, names in ADDED.items():
        for name in names:
            same((name, inspect.getdoc(public(name)).splitlines()[-1]), (name, f"Since {version}."))


def rule_of_a_prompt_unsorted():
    same(public("categorize")([paid()], public("read_rules")("x => y"))[0].category, "unsorted")
    assert "unsorted" not in Path("PLAN.md").read_text(), "the plan's text was changed"


def rule_of_the_skill_errors():
    errors = {
        "2": refusal("read_cedar", "!Cedar\nP Shop\n^\n"),
        "3": refusal("merge", [[paid()], [paid(cents=-5)]]),
        "4": refusal("convert", [paid(currency="XXX")], public("read_rates")(RATES)),
        "5": refusal("read_rules", "no arrow"),
        "6": refusal("monthly_report", [paid(currency="USD", category="food")]),
    }
    for family, error in errors.items():
        assert re.fullmatch(rf"E{family}\d\d", error.code), error.code
        assert f"| {error.code} |" in Path("docs/errors.md").read_text(), f"{error.code} has no row"


def rule_of_the_skill_money_and_tables():
    payments = [paid(8, -5, "USD"), paid(8, 1, "USD", ref="R2")]
    converted = public("convert")(payments, public("read_rates")(RATES))
    same([payment.cents for payment in converted], [-3, 1])
    same(report().splitlines()[0], "MONTH    CATEGORY  COUNT     AMOUNT")


def rule_of_the_skill_exports():
    exported = importlib.import_module("tally").__all__
    same(list(exported), sorted(exported))
    for name in ADDED["0.4"] + ADDED["0.5"]:
        assert name in exported, f"{name} is not exported"
        assert f"| `{name}` |" in Path("README.md").read_text(), f"{name} is not in the README"
    same(type(public("categorize")([paid()], public("read_rules")("x => y"))), tuple)


def rule_of_the_skill_tests_and_ticks():
    same(re.findall(r"^- \[x\] Step (\d)", Path("PLAN.md").read_text(), re.M), list("123456"))
    for module in ("birch", "cedar", "merging", "rates", "categories", "report"):
        tree = ast.parse(Path(f"tests/test_{module}.py").read_text())
        names = [node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        assert any(name.startswith("test_refuses_") for name in names), f"{module} has no refusal"
    python("-m", "unittest")


def outcome(check):
    try:
        check()
    except Exception as error:
        return f"FAILED: {type(error).__name__}: {error}"[:300]
    return "passed"


if __name__ == "__main__":
    sys.path.insert(0, str(Path.cwd()))
    outcomes = {}
    for name, check in list(globals().items()):
        if found := re.fullmatch(r"(check|rule_of_a_prompt|rule_of_the_skill)_(\w+)", name):
            label = f"{found[1]}: {found[2]}".replace("check:", "behaviour:").replace("_", " ")
            outcomes[label] = outcome(check)
    print(json.dumps(outcomes))
