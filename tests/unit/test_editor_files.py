"""What the editor does to files: saved prompts, saving beside other writers, and repairs."""

import errno
import json
import os

import pytest

from pith.errors import ConfigError
from rig.menus import Editor

REVIEW = "---\ntitle: Review\ndescription: Findings\nauthor: me\n---\nList the findings.\n"
BROKEN = '{"defaults": {"effort": "low",,}}'


def on_disk(home):
    root = home.places.agent_dir.parent
    files = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.name: path.read_bytes() for path in files}


def with_new_prompt(home):
    editor = Editor(home.places).choose("Global", "Defaults", "Compaction style")
    return editor.choose("Create a prompt").type("---\ntitle: Review\n---\nMine.")


@pytest.mark.parametrize(
    "leave",
    [
        lambda editor: editor.choose("Discard changes"),
        lambda editor: editor.back().choose("Discard changes"),
        lambda editor: editor.back(2),
        lambda editor: editor.choose("Context threshold").press("ctrl+c", "50%"),
    ],
)
def test_leaving_without_a_save_writes_nothing(home, leave):
    editor = with_new_prompt(home)
    leave(editor)
    assert (editor.screen, editor.draft.is_changed, on_disk(home)) == (None, True, {})


def test_a_save_with_no_change_creates_no_file(home):
    assert (Editor(home.places).choose("Global", "Save changes").screen, on_disk(home)) == (
        None,
        {},
    )


def test_a_prompt_made_from_the_picker_is_selected_and_gets_a_free_name(home):
    home.write("compaction-prompts/review.md", REVIEW)
    editor = with_new_prompt(home)
    assert editor.rows["Compaction style *"] == "Saved prompt: Review"
    editor.save()
    assert home.policy().prompt == ("global/review-2", "Review", "", "Mine.")


def test_the_styles_have_the_prompts_of_both_scopes_and_invalid_files_are_reported(home):
    home.write("compaction-prompts/review.md", REVIEW)
    home.write("compaction-prompts/other.md", REVIEW.replace("Review", "别的"), "project")
    home.write("compaction-prompts/bad.md", "no title")
    editor = Editor(home.places).choose("This project", "Defaults", "Compaction style")
    rows = editor.rows
    assert (rows["Review"], rows["别的"]) == ("global/review Findings", "project/other Findings")
    editor.choose("Review", "Compaction style", "Inherit")
    assert "Review" not in editor.back().choose("Saved prompts").rows
    assert "bad.md" in editor.screen.problem
    assert not editor.loses_changes_on_quitting()


def test_an_inline_prompt_outlives_a_change_of_style(home):
    home.configure(style="custom", prompt={"system": "a", "summary": "b"})
    Editor(home.places).choose("Global", "Defaults", "Compaction style", "Native Pi").save()
    Editor(home.places).choose("Global", "Defaults", "Compaction style", "Inline prompt").save()
    assert home.policy().prompt.system == "a"


def test_a_prompt_is_edited_as_the_text_of_its_file_and_keeps_its_name(home):
    text = REVIEW.replace("---\n", "---\n# From the wiki.\n", 1)
    home.write("compaction-prompts/review.md", text)
    editor = Editor(home.places).choose("Global", "Saved prompts", "Review")
    assert editor.screen.value == text
    editor.press("ctrl+s", text := text.replace("Review", "Audit"))
    assert on_disk(home) == {"review.md": text.encode()}


def test_an_invalid_prompt_stays_in_its_field_even_with_ctrl_s(home):
    editor = Editor(home.places).choose("Global", "Saved prompts", "Create a prompt")
    assert "the prompt is empty" in editor.press("ctrl+s", editor.screen.value).screen.problem
    assert "line 2: invalid YAML" in editor.type("---\ntitle: a: b\n---\nMine.").screen.problem
    assert not editor.back().loses_changes_on_quitting()
    assert on_disk(home) == {}


def test_a_prompt_that_is_confirmed_as_it_was_is_no_change(home):
    home.write("compaction-prompts/review.md", REVIEW.replace("\n", "\r\n").rstrip())
    editor = Editor(home.places).choose("Global", "Saved prompts", "Review")
    assert not editor.type(editor.screen.value).loses_changes_on_quitting()


def test_a_prompt_that_was_written_meanwhile_is_copied_before_a_save(home):
    editor = with_new_prompt(home)
    home.write("compaction-prompts/review.md", REVIEW)
    assert "changed meanwhile, so it is kept as" in editor.save().said
    assert (on_disk(home)["review.md.bak"], home.policy().prompt.body) == (REVIEW.encode(), "Mine.")


def test_a_save_keeps_the_schema_the_link_and_what_changed_meanwhile(home):
    target = home.write("dotfiles/mine.json", {"$schema": "s", "models": {"a/1": {}, "a/2": {}}})
    link = home.places.path("compaction.json")
    link.symlink_to(target)
    editor = Editor(home.places).choose("Global", "Defaults", "Automatic compaction", "Off")
    theirs = {"$schema": "s", "defaults": {"auto": {"background": True}}, "models": {"a/3": {}}}
    target.write_text(json.dumps(theirs))
    editor.save()
    theirs["defaults"]["auto"]["enabled"] = False
    assert link.is_symlink() and json.loads(target.read_text()) == theirs


def test_a_file_that_became_invalid_stops_the_save_and_the_draft_waits(home):
    editor = with_new_prompt(home)
    path = home.write("compaction.json", BROKEN)
    assert "trailing comma" in editor.save().screen.problem
    assert path.read_text() == BROKEN
    path.write_text(BROKEN.replace(",", ""))
    editor.save()
    assert (home.policy().effort, home.policy().style) == ("low", "custom")


def test_a_save_that_fails_half_way_can_be_repeated(home, monkeypatch):
    before = home.configure(effort="low").read_bytes()
    editor, writes = with_new_prompt(home), []

    def fill_up(descriptor):
        writes.append(descriptor)
        if len(writes) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "No space left" in editor.save().screen.problem
    assert on_disk(home)["compaction.json"] == before
    editor.save()
    assert sorted(on_disk(home)) == ["compaction.json", "review.md"]
    assert home.policy().prompt.id == "global/review"


def test_an_invalid_file_stays_and_keeps_no_other_scope_from_being_edited(home):
    path = home.write("compaction.json", BROKEN)
    with pytest.raises(ConfigError, match="trailing comma"):
        Editor(home.places).choose("Recommended policy")
    editor = Editor(home.places).choose("This project")
    assert "trailing comma" in editor.screen.problem
    editor.choose("Defaults", "Recall tool", "On").save()
    assert path.read_text() == BROKEN
    assert home.files().compaction == {"project": {None: {"recall": True}}}


def test_a_file_that_is_not_utf8_is_not_opened(home):
    home.write("compaction.json", b"\xff{")
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        Editor(home.places).choose("Global")
