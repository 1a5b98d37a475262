"""Files as people write them: the right result, or an error with the file, place and fix."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from pith.errors import ConfigError
from pith.policy import files as formats
from pith.policy.compat import AutoCompactFile, CompactModelFile, CptFile
from pith.policy.files import AutoFields, CompactionFile, PolicyFields, json_schema
from pith.policy.policy import Threshold
from pith.policy.reading import MAX_BYTES, MAX_DEPTH, parse_object, validate

SCHEMA = Path(formats.__file__).with_name("compaction.schema.json")
EXAMPLE = Path(__file__).parents[2] / "examples/compaction.json"
NAMES = ["compaction.json", "auto-compact.json", "pi-cpt.json", "compact-model.json"]
WORDS = "Gardez les décisions. 决定を残す. Сохрани 🙂"


def complaint(home, content, name="compaction.json"):
    """What is wrong with the file, after its path."""
    path = home.write(name, content)
    [text] = home.files().errors + home.files().warnings
    assert text.startswith(str(path))
    return text.removeprefix(str(path))


def test_a_bom_crlf_tabs_and_other_scripts_read_as_a_clean_file_does(home):
    documents = [
        {"defaults": {"instructions": WORDS}},
        {"compactAtPercent": 20, "continuePrompt": WORDS},
        {"provider": "a", "model": "b", "status": ["number", "left"]},
        {"provider": "模型", "model": "é", "thinkingLevel": "low"},
    ]
    for name, document in zip(NAMES, documents, strict=True):
        home.write(name, document)
    clean = home.files()
    for name, document in zip(NAMES, documents, strict=True):
        text = json.dumps(document, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
        home.write(name, f"\ufeff{text}\r\n")
    assert home.files() == clean
    assert (home.policy().instructions, home.policy().model) == (WORDS, "模型/é")


def test_comments_and_trailing_commas_are_skipped_but_not_inside_a_string():
    text = b'// "a\n{"url": "http://x,}", // b, }\r\n "list": ["\\"//", 2, // c\n],\n} // d'
    assert parse_object(EXAMPLE, text) == {"url": "http://x,}", "list": ['"//', 2]}


@pytest.mark.parametrize("number", ["100000", "100000.0", "1e5"])
def test_a_whole_number_may_be_spelled_in_any_way(home, number):
    home.write(
        "compaction.json", '{"defaults": {"auto": {"thresholdTokens": N}}}'.replace("N", number)
    )
    assert home.policy().threshold == Threshold(100_000, "tokens")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{\n  "defaults": {},,\n}', "line 2, column 17: remove the trailing comma"),
        ('{ // mine\n  "defaults": {"a": 1,} x}', "line 2, column 25: found 'x'"),
        ('{\r\n  /* mine */ "defaults": {}}', "line 2, column 3: start each line of a comment"),
        ('{"defaults": {}\n "models": {}}', "line 2, column 2: found '\"'; a comma"),
        ("{'defaults': {}}", 'column 2: found "\'"; a key goes in straight "double quotes"'),
        ('{"$schema": “a”}', "column 13: found '“'; write a JSON value, with any text in straight"),
        ('{"$schema": "C:\\pith"}', "write a backslash as \\\\"),
        ('{"$schema": "one\ntwo"}', "line 1, column 17: found '\\n'; close the string, or write"),
        ('{"defaults": {}', "the file ends too early"),
        ("{}}", "remove what follows the object"),
        (" \n", "the file is empty"),
        ("[]", "must hold one JSON object"),
        (b'{\n"$schema": "caf\xe9"}', "line 2: this is not UTF-8; save it as UTF-8"),
        ("{}".encode("utf-16"), "line 1: this is not UTF-8; save it as UTF-8"),
    ],
)
def test_bad_json_names_the_line_and_the_fix(home, content, expected):
    assert expected in complaint(home, content)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"efort": "low"}, 'efort is not a field; did you mean "effort"?'),
        ({"onerror": "cancel"}, 'onerror is not a field; did you mean "onError"?'),
        ({"colour": 1}, "colour is not a field; use style, prompt, model"),
        ({"thresholdPercent": 80}, 'thresholdPercent is not a field; move it into "auto"'),
        (
            {"auto": {"thresholdPercent": "80%"}},
            'auto.thresholdPercent is "80%", but must be a num',
        ),
        ({"auto": {"thresholdPercent": 100}}, "auto.thresholdPercent is 100, but must be a number"),
        ({"auto": {"thresholdPercent": 0}}, "auto.thresholdPercent is 0, but must be a number"),
        (
            {"auto": {"thresholdTokens": "100k"}},
            'auto.thresholdTokens is "100k", but must be a who',
        ),
        ({"auto": {"thresholdTokens": 1.5}}, "auto.thresholdTokens is 1.5, but must be a whole"),
        (
            {"auto": {"enabled": "true"}},
            'auto.enabled is "true", but must be true or false, without',
        ),
        ({"auto": {"thresholdPercent": 5, "thresholdTokens": 5}}, "auto sets both"),
        ({"auto": True}, "auto is true, but must be an object"),
        ({"effort": None}, 'effort is null, but must be one of "off", "minimal"'),
        ({"style": "Codex"}, 'style is "Codex", but must be one of "native"'),
        ({"model": "gpt-4o"}, 'model is "gpt-4o", but must be "current" or "provider/model-id"'),
        ({"prompt": "global/../x"}, 'prompt is "global/../x", but must be "global/name"'),
        ({"prompt": {"system": "a"}}, "prompt.summary is missing"),
        ({"prompt": {"system": " ", "summary": "a"}}, 'prompt.system is " ", but must be a string'),
    ],
)
def test_a_bad_field_names_the_place_and_the_fix_and_fails_the_schema(home, fields, expected):
    assert complaint(home, {"defaults": fields}).startswith(f": defaults.{expected}")
    assert complaint(home, {"models": {"a/b": fields}}).startswith(f': models["a/b"].{expected}')
    assert not Draft202012Validator(json_schema()).is_valid({"defaults": fields})


@pytest.mark.parametrize(
    ("name", "document", "expected"),
    [
        (NAMES[0], {"model": "a/b"}, 'model is not a field; move it into "defaults"'),
        (NAMES[0], {"enabled": True}, 'move it into "defaults.auto"'),
        (NAMES[0], {"models": {"chat": {}}}, 'a key of models is "chat", but must be "provider/'),
        (NAMES[1], {"compactAtPercent": "80%"}, 'compactAtPercent is "80%", but must be a number'),
        (NAMES[1], {"compactAtPercnt": 20}, 'is ignored; did you mean "compactAtPercent"?'),
        (NAMES[1], {"models": {"chat": 101}}, 'models["chat"] is 101, but must be a number'),
        (NAMES[2], {"provider": "a", "modle": "b"}, "model is missing; it must be a string"),
        (NAMES[2], {"provider": "a", "model": "b", "status": ["used"]}, 'must be ["percent" or'),
        (NAMES[3], {"provider": "a", "model": "b"}, "thinkingLevel is missing; it must be one of"),
    ],
)
def test_every_format_explains_its_mistakes(home, name, document, expected):
    assert expected in complaint(home, document, name)


def test_size_and_nesting_have_limits(home):
    assert "larger than the limit of 1 MB" in complaint(home, " " * MAX_BYTES + "{}")
    assert "too many digits" in complaint(home, f'{{"a": {"1" * 5000}}}')
    for depth in (MAX_DEPTH, 950, 100_000):
        assert "nested deeper" in complaint(home, f'{{"$schema": {"[" * depth}{"]" * depth}}}')


def test_what_is_not_a_file_is_refused_without_being_opened(home):
    home.places.agent_dir.mkdir()
    os.mkfifo(home.places.path("compaction.json"))
    home.places.path("compact-model.json").symlink_to("compact-model.json")
    pipe, loop = home.files().errors
    assert pipe.endswith("compaction.json is not a regular file")
    assert loop.startswith("cannot read")


def test_the_published_schema_is_the_generated_one():
    Draft202012Validator.check_schema(json_schema())
    assert json.loads(SCHEMA.read_bytes()) == json_schema(), "see CONTRIBUTING.md"


def test_the_example_is_valid_uses_every_field_and_finds_its_schema(home):
    example = json.loads(text := EXAMPLE.read_text())
    Draft202012Validator(json_schema()).validate(example)
    home.write("compaction.json", text)
    assert [home.policy(key).style for key in example["models"]] == [
        "claude-code",
        "custom",
        "extractive",
    ]
    assert [name for name in FIELD_NAMES if f'"{name}":' not in text] == []
    assert (EXAMPLE.parent / example["$schema"]).samefile(SCHEMA)


FIELD_NAMES = [*PolicyFields.__struct_encode_fields__, *AutoFields.__struct_encode_fields__]
LEAVES = st.sampled_from(
    [None, True, 0, -1, 1, 1.5, 80, 100, 1e5, 2**53, 10**400, "", " ", "80%", "auto", "low", "pith"]
) | st.sampled_from(["current", "a/b", "global/x", "default", [], {"system": "a", "summary": "b"}])


def objects(keys, values):
    return st.dictionaries(st.sampled_from(keys), values, max_size=2)


POLICIES = objects(PolicyFields.__struct_encode_fields__, LEAVES) | objects(
    ["auto"], objects(AutoFields.__struct_encode_fields__, LEAVES)
)
DOCUMENTS = (
    objects(["defaults"], POLICIES)
    | objects(["models"], objects(["a/b", "a/b/c", "a/*", "a", "/"], POLICIES))
    | objects(["$schema", "defaults", "models", "other"], LEAVES)
)


@given(DOCUMENTS)
def test_the_schema_and_the_validator_agree(document):
    try:
        validate(EXAMPLE, parse_object(EXAMPLE, json.dumps(document).encode()), CompactionFile)
    except ConfigError:
        assert not Draft202012Validator(json_schema()).is_valid(document)
    else:
        Draft202012Validator(json_schema()).validate(document)


KEYS = [
    *FIELD_NAMES,
    "defaults",
    "models",
    "compactAtPercent",
    "provider",
    "status",
    "a/b",
    "\ud800",
]
ANY_JSON = st.recursive(
    LEAVES | st.floats() | st.text(st.characters(exclude_categories=()), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | objects(KEYS, inner),
    max_leaves=6,
)
ENCODED = (objects(KEYS, ANY_JSON) | DOCUMENTS).map(lambda value: json.dumps(value).encode())
DAMAGED = st.builds(
    lambda b, at, new: b[:at] + new + b[at + 1 :],
    ENCODED,
    st.integers(0, 40),
    st.binary(max_size=2),
)
KINDS = [CompactionFile, AutoCompactFile, CptFile, CompactModelFile]


@given(ENCODED | DAMAGED)
def test_any_content_gives_a_result_or_an_error_in_piths_own_words(content):
    for kind in KINDS:
        try:
            assert isinstance(validate(EXAMPLE, parse_object(EXAMPLE, content), kind), kind)
        except ConfigError as error:
            assert str(error).startswith(str(EXAMPLE))
            assert "Expected `" not in str(error)
