"""Saved prompts: their files, their ids, and when they count."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.errors import ConfigError
from pith.policy.places import Places
from pith.policy.policy import SavedPrompt
from pith.policy.prompts import list_prompts, load_prompt, new_prompt_id
from rig.home import Home

REVIEW = "---\ntitle: Revue 评审\ndescription: Ошибки, risks.\n---\n\nOne.\n\n---\nTwo {x}.\n"
PARSED = SavedPrompt("global/review", "Revue 评审", "Ошибки, risks.", "One.\n\n---\nTwo {x}.")


def read(home, content):
    home.write("compaction-prompts/review.md", content)
    return load_prompt(home.places, "global/review")


@pytest.mark.parametrize(
    "content",
    [
        REVIEW,
        "\ufeff" + REVIEW.replace("\n", "\r\n"),
        REVIEW.replace(": ", ":\t"),
        REVIEW.replace(": ", ":\xa0"),
        "\n" + REVIEW.replace("---\nt", "---  \nauthor: me\nt").rstrip(),
    ],
)
def test_a_prompt_reads_the_same_however_it_was_saved(home, content):
    assert read(home, content) == PARSED


@pytest.mark.parametrize("title", ["2024", "no", "null"])
def test_a_title_is_text_and_the_description_is_optional(home, title):
    assert read(home, f"---\ntitle: {title}\n---\nBody")[1:] == (title, "", "Body")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Only a body.", 'line 1: start with "---"'),
        ("---\ndescription: d\n---\nBody", "the title is missing"),
        ("---\ntitle: t\n---\n \n", "the prompt is empty"),
        ("---\ntitle: t\ndescription: a: b\n---\nBody", "line 3: invalid YAML; put the value in"),
        ('---\ntitle: "\\UFFFFFFFF"\n---\nBody', "line 2: invalid YAML"),
        (f"---\ntitle: {'[' * 1000}\n---\nBody", "invalid YAML"),
        ("---\ntitle: [a]\n---\nBody", "must be text"),
        (f"---\ntitle: {'a' * 5000}\n---\nBody", "under 4,096 characters"),
        (b"---\ntitle: caf\xe9\n---\nBody", "line 2: this is not UTF-8"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_prompt_names_the_file_and_the_fix(home, content, expected):
    with pytest.raises(ConfigError, match=f"review.md.*{expected}"):
        read(home, content)


def test_only_the_custom_style_needs_its_prompt_to_exist(home):
    for style in ("native", "claude-code", "codex", "pith"):
        home.configure(style=style, prompt="project/review")
        assert home.policy().style == style
    home.configure(style="custom", prompt="project/review")
    with pytest.raises(ConfigError, match=r"is missing: create .*\.pi/compaction-prompts/review"):
        home.policy()
    home.write("compaction-prompts/review.md", REVIEW, "project")
    assert home.policy().prompt == PARSED._replace(id="project/review")


def test_a_project_prompt_needs_trust(home):
    home.write("compaction-prompts/review.md", REVIEW, "project")
    with pytest.raises(ConfigError, match="needs a trusted project"):
        load_prompt(Places(home.places.agent_dir), "project/review")


def test_a_listing_has_the_valid_prompts_and_the_fault_of_each_other_file(home):
    for name in ("9_a-B.md", "_first.md", "my prompt.md", "notes.txt"):
        home.write(f"compaction-prompts/{name}", REVIEW)
    home.write("compaction-prompts/untitled.md", "Body")
    prompts, problems = list_prompts(home.places)
    assert prompts == {"global/9_a-B": REVIEW}
    assert ["a name starts with" in problem for problem in problems] == [True, True, False]


def test_an_id_comes_from_the_title_with_a_number_for_duplicates(home):
    home.write("compaction-prompts/revue-ete.md", REVIEW)
    taken = {"global/revue-ete-2"}
    assert new_prompt_id(home.places, "global", " Revue: été!", taken) == "global/revue-ete-3"
    assert new_prompt_id(home.places, "project", "评审") == "project/prompt"


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("prompts"))


PIECES = st.sampled_from(
    ["---", "\n", "title", ": ", "a", "é", "#", "'", '"', "[", "*a", "&a", "\\", "\0", "\xa0", "\t"]
)
TEXT = st.lists(PIECES, max_size=8).map("".join).map(str.strip)


@given(TEXT, TEXT)
def test_any_front_matter_gives_a_prompt_or_a_clear_error(shared_home, title, rest):
    try:
        assert read(shared_home, f"---\ntitle: {title}\n{rest}\n---\nBody").body.endswith("Body")
    except ConfigError as error:
        assert "review.md" in str(error)
