"""The names in a text that an agent may have to type again: file names and compound identifiers."""

import re
import sys

_EXTENSIONS = frozenset(
    """astro bash bat c cc cfg cjs clj cmake conf cpp cs css csv cts cu dart db diff dockerfile el
    erl ex exs gif go gql gradle graphql gz h hpp hs htm html ini ipynb java jinja jpeg jpg js json
    jsonc jsonl jsx kt kts less lock log lua md mdx mjs mk ml mts nix parquet patch pdf php pl
    plist png prisma properties proto ps1 py pyi pyx rb rs rst scala scss sh sol sql sqlite svelte
    svg swift tex tf toml ts tsv tsx txt vue wasm webp xml yaml yml zig zip zsh""".split()  # noqa: SIM905
)
# `console.log` and `response.json` are not files.
_RECEIVERS = ("this.", "self.", "console.", "res.", "response.", "Math.")
_ONLY_WORDS = re.sub(rb"[^\w.-]", b" ", bytes(range(256)))
_RANDOM = re.compile(r"\d[A-Za-z]+\d+[A-Za-z]+\d")
_DECLARED = re.compile(
    r"\n[ \t+]*+(?:(?:export|default|pub|public|private|protected|static|abstract|async) )*+"
    r"(?:(?:def|class|function|interface|type|enum|struct|trait|fn|func|fun) (\w+)"
    r"|(?<=export )const (\w+)|(\w+)\([^\n;]{0,200}\{(?=\n))"
)
_LONGEST = 64


def names_in(text: str) -> list[str]:
    """Each name once, in order of first appearance. Names are ASCII, in text of any script."""
    split = (
        text.replace("\\n", " ").encode("ascii", "replace").translate(_ONLY_WORDS).decode().split()
    )
    words = [w for w in dict.fromkeys(split) if len(w) > 3 and not (w.isalpha() and w.islower())]
    files = [
        name for word in words if "." in word and _is_file(name := word.rstrip(".").lstrip("-"))
    ]
    identifiers = [
        word
        for word in " ".join(words).replace(".", " ").replace("-", " ").split()
        if len(word) > 5
        and ("_" in word.strip("_") or not (word[1:].islower() or word.isupper()))
        and word.lstrip("_")[:1].isalpha()
    ]
    return [
        sys.intern(name)
        for name in dict.fromkeys(files + identifiers)
        if len(name) <= _LONGEST and (name.isalpha() or not _RANDOM.search(name))
    ]


def _is_file(word: str) -> bool:
    stem, _, extension = word.rpartition(".")
    return extension in _EXTENSIONS and bool(stem) and not word.startswith(_RECEIVERS)


def declared_in(code: str) -> set[str]:
    """The names that source code declares, in the common languages."""
    return {"".join(groups) for groups in _DECLARED.findall(f"\n{code}")}
