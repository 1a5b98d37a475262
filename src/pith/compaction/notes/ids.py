"""Reading which notes a reply names, as in `Retire: n3, n7-n9`.

A note that is retired by mistake is lost, and one that stays by mistake is only outdated. So ids
count only at the start of a clause, and a clause in which anything is doubtful names nothing.
"""

import re
from collections.abc import Iterator

_ID = r"n\d{1,9}(?:(?:[-–—~]|\.{2,3}| ?… ?| (?:to|through|thru) )n?\d{1,9}| [-–] n\d{1,9}(?=,|$))?"
_LIST = re.compile(rf"(?:(?:and|also|notes?) )*({_ID}(?:(?:[,/&+ ]|and )+{_ID})*)(?!\w)(.*)")
_BARE_NUMBERS = re.compile(r"[\d, #-]+\.?")
# A comma ends a clause too, if the id after it has a reason of its own.
_CLAUSE_END = re.compile(r";|(?<!\d), (?=n\d+(?: [-–—]|:) )")
_REMARK = re.compile(r" ?\(([^()]*)\)")
_REASON = re.compile(
    r"[ ,.]*$| ?[-–—:,→=]|\. | (?:because|since|as) "
    r"| (?:(?:is|are|was|were) )?(?:now |both |all )?"
    r"(?:outdated|obsolete|wrong|stale|superseded|replaced|fixed|done|resolved|no longer)"
)
_DOUBT = re.compile(
    r"\?|\b(?:maybe|perhaps|possibly|probably|unsure|not sure|if|unless|except|but not|wait"
    r"|keep|kept|stays?|still|remains?|holds|unchanged|(?:not|n't|never) retired?"
    r"|(?<!longer )(?<!not )(?:valid|correct|true|accurate))\b"
)
_WIDE_FORMS = str.maketrans("，、；：（）？。", ",,;:()?.", "*`_[]\"'")


def named_numbers(line: str, *, is_list_item: bool = False) -> Iterator[range]:
    """Any words may follow the ids of a list item, since such items often quote the note."""
    line = " ".join(line.lower().translate(_WIDE_FORMS).split())
    if _BARE_NUMBERS.fullmatch(line):
        line = re.sub(r"#?(\d+)", r"n\1", line)
    # A remark in brackets is about the id before it, unless it starts with another id.
    line = _REMARK.sub(lambda remark: "?" if _casts_doubt(remark[1]) else "", line)
    for clause in _CLAUSE_END.split(line):
        if match := _LIST.fullmatch(clause.strip()):
            ids, rest = match.groups()
            if (is_list_item or _REASON.match(rest)) and not _is_doubtful(rest):
                for span in re.findall(_ID, ids):
                    numbers = [int(number) for number in re.findall(r"\d+", span)]
                    yield range(numbers[0], numbers[-1] + 1)


def _casts_doubt(remark: str) -> bool:
    return bool(_DOUBT.search(remark)) and not re.match(r"(?:but |keep )*n\d", remark)


def _is_doubtful(reason: str) -> bool:
    """From the next id on, the words are about another note, as in "n3. n4 still holds"."""
    return bool(_DOUBT.search(re.split(r"[-–—.,] (?:keep )?n\d", reason)[0]))
