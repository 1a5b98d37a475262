"""The names in a text that an agent may have to type again: file names and compound identifiers."""

import re
import sys
from string import ascii_letters, digits

_EXTENSIONS = frozenset(
    """astro bash bat c cc cfg cjs clj cmake conf cpp cs css csv cts cu dart db diff dockerfile el
    erl ex exs gif go gql gradle graphql gz h hpp hs htm html ini ipynb java jinja jpeg jpg js json
    jsonc jsonl jsx kt kts less lock log lua md mdx mjs mk ml mts nix parquet patch pdf php pl
    plist png prisma properties proto ps1 py pyi pyx rb rs rst scala scss sh sol sql sqlite svelte
    svg swift tex tf toml ts tsv tsx txt vue wasm webp xml yaml yml zig zip zsh""".split()  # noqa: SIM905
)
# `console.log` and `response.json` are not files.
_RECEIVERS = ("this.", "self.", "console.", "res.", "response.", "Math.")
_WORD_BYTES = frozenset(f"{ascii_letters}{digits}_.-".encode())
_ONLY_WORDS = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256))
_COMPOUND = re.compile(r"\b(?=\w*?(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|[^\W_]_+[^\W_]))[^\W\d]\w{5,}")
_RANDOM = re.compile(r"\d[A-Za-z]+\d+[A-Za-z]+\d")
_DECLARED = re.compile(
    r"\n[ \t+]*+(?:(?:export|default|pub|public|private|protected|static|abstract|async) )*+"
    r"(?:(?:def|class|function|interface|type|enum|struct|trait|fn|func|fun) (\w+)"
    r"|(?<=export )const (\w+)|(\w+)\([^\n;]{0,200}\{(?=\n))"
)
_SHORTEST, _LONGEST = 4, 64


def names_in(text: str) -> list[str]:
    """Each name once, in order of first appearance. Names are ASCII, in text of any script."""
    split = (
        text.replace("\\n", " ").encode("ascii", "replace").translate(_ONLY_WORDS).decode().split()
    )
    words = [
        word
        for word in dict.fromkeys(split)
        if _SHORTEST <= len(word) <= 2 * _LONGEST and not (word.islower() and word.isalpha())
    ]
    dotted = [word.rstrip(".").lstrip("-") for word in words if "." in word]
    files = [
        word
        for word in dotted
        if word.rpartition(".")[2] in _EXTENSIONS
        and word.rfind(".") > 0
        and not word.startswith(_RECEIVERS)
    ]
    names = dict.fromkeys(files + _COMPOUND.findall(" ".join(words)))
    return [sys.intern(n) for n in names if len(n) <= _LONGEST and not _RANDOM.search(n)]


def declared_in(code: str) -> set[str]:
    """The names that source code declares, in the common languages."""
    return {"".join(groups) for groups in _DECLARED.findall(f"\n{code}")}
