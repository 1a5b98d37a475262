"""The editor's menus for policies, without a terminal."""

import json

import pytest

from pith.host.editor.policies import EDITABLE
from pith.policy.files import RECOMMENDED
from pith.policy.places import Places
from pith.policy.policy import FIELDS
from rig.menus import MODELS, Editor, catalogue_of

BY_MODEL = "Policies by conversation model"
CHOICE = {"provider": "side", "model": "sum", "thinkingLevel": "low"}


def saved(home, scope="global", name="compaction.json"):
    return json.loads(home.places.path(name, scope).read_text())


def defaults(home, scope="Global"):
    return Editor(home.places).choose(scope, "Defaults")


def test_every_field_of_a_policy_can_be_set_and_unset_again(home):
    assert {field.name for field in EDITABLE} == FIELDS.keys() - {"prompt"}
    editor = defaults(home, "This project")
    menus = {
        "Compaction style": ["Codex-style"],
        "Compaction model": ["sum"],
        "Reasoning effort": ["max"],
        "Automatic compaction": ["Off"],
        "On failure": ["Use Pi default"],
        "Background summary": ["Auto"],
        "Recall tool": ["On"],
        "After compaction": ["End the run"],
        "Continue prompt": ["No message"],
    }
    typed = {
        "Context threshold": "75%",
        "Checkpoint size": "4k",
        "Time limit": "1.5",
        "Cooldown": "0",
    }
    for label, path in menus.items():
        editor.choose(label, *path)
    for label, text in typed.items():
        editor.choose(label).type(text)
    editor.choose("Summary instructions", "Edit text").type("Keep\nerrors.").choose("Save changes")
    auto = {"enabled": False, "thresholdPercent": 75, "background": "auto", "cooldownTurns": 0}
    assert saved(home, "project")["defaults"] == {
        "style": "codex",
        "model": "side/sum",
        "effort": "max",
        "auto": auto | {"continueAfterCompact": False, "continuePrompt": ""},
        "instructions": "Keep\nerrors.",
        "onError": "default",
        "summaryTokens": 4000,
        "timeoutSeconds": 1.5,
        "recall": True,
    }

    editor = defaults(home, "This project")
    for label in [*menus, "Summary instructions"]:
        editor.choose(label, "Inherit")
    for label in typed:
        editor.choose(label).type("")
    editor.save()
    assert saved(home, "project") == {"defaults": {}}


def test_global_defaults_have_explicit_choices_in_place_of_inherit(home):
    editor = defaults(home)
    assert list(editor.rows.values())[:7] == [
        "Native Pi",
        "Use conversation model",
        "Use conversation effort",
        "Use Pi setting",
        "Use Pi threshold",
        "No additional instructions",
        "Cancel compaction",
    ]
    for field in (field for field in EDITABLE if not field.typed):
        assert "Inherit" not in editor.choose(field.label).rows
        editor.choose(editor.screen.rows[0].label)
    assert not editor.loses_changes_on_quitting()


def test_only_a_trusted_project_is_offered(home):
    assert "This project" in Editor(home.places).rows
    assert "This project" not in Editor(Places(home.places.agent_dir)).rows


@pytest.mark.parametrize(
    ("text", "auto"),
    [
        ("80%", {"thresholdPercent": 80}),
        (" 12.5 % ", {"thresholdPercent": 12.5}),
        ("80", {"thresholdTokens": 80}),
        ("100000", {"thresholdTokens": 100_000}),
        ("100,000 tokens", {"thresholdTokens": 100_000}),
        ("100K", {"thresholdTokens": 100_000}),
        ("1.1k tokens", {"thresholdTokens": 1100}),
        ("1.5m", {"thresholdTokens": 1_500_000}),
    ],
)
def test_a_threshold_replaces_one_of_either_kind(home, text, auto):
    home.configure(auto={"thresholdTokens": 5} if "%" in text else {"thresholdPercent": 5})
    defaults(home).choose("Context threshold").press("ctrl+s", text)
    assert saved(home)["defaults"] == {"auto": auto}


@pytest.mark.parametrize(
    "text", ["0", "0%", "100%", "-5", "1.5", "1,5m", "k", "80k%", "nan", "1e5", "9" * 5000]
)
def test_a_wrong_threshold_stays_in_its_field_even_with_ctrl_s(home, text):
    editor = defaults(home).choose("Context threshold").press("ctrl+s", text)
    assert editor.screen.value == text and "not valid" in editor.screen.problem
    assert editor.back().rows["Context threshold"] == "Use Pi threshold"


def test_a_star_marks_a_change_until_the_value_is_restored(home):
    home.configure(effort="low")
    editor = defaults(home).choose("Reasoning effort", "high", "Back")
    assert "Defaults *" in editor.rows
    assert editor.choose("Defaults").rows["Reasoning effort *"] == "high"
    assert editor.choose("Reasoning effort", "low").rows["Reasoning effort"] == "low"
    assert not editor.loses_changes_on_quitting()


def test_an_inherited_field_shows_what_applies_and_where_it_comes_from(home):
    home.configure(style="codex", models={"main/chat": {"recall": True}})
    home.write("pi-cpt.json", CHOICE)
    editor = defaults(home, "This project").choose("Context threshold").type("50k").back()
    rows = editor.choose(BY_MODEL).check("main/chat").rows
    assert rows["Compaction style"] == "Inherit → Codex-style · global defaults"
    assert rows["Compaction model"] == "Inherit → side/sum · pi-cpt.json"
    assert rows["Context threshold"] == "Inherit → 50,000 tokens · project defaults"
    assert rows["Recall tool"] == "Inherit → On · global policy"
    assert rows["Background summary"] == "Inherit → Off · built in"


def test_the_recommended_policy_is_one_choice_and_keeps_other_fields(home):
    home.configure(model="side/sum", auto={"thresholdPercent": 60})
    editor = Editor(home.places).choose("Recommended policy")
    assert editor.rows["Compaction style *"] == "Pith checkpoint"
    editor.press("confirm", editor.screen.at)
    auto = {"thresholdPercent": 60, "background": "auto", "saveCost": True}
    assert saved(home)["defaults"] == RECOMMENDED | {"model": "side/sum", "auto": auto}


def test_a_batch_shows_mixed_and_changes_only_the_edited_fields(home):
    models = {"a/1": {"effort": "low", "recall": True, "style": "pith"}, "a/2": {"style": "pith"}}
    home.configure(models=models | {"a/3": {"recall": True}})
    editor = Editor(home.places).choose("Global", BY_MODEL).check("a/1", "a/2")
    assert (editor.rows["Reasoning effort"], editor.rows["Recall tool"]) == ("Mixed", "Mixed")
    assert editor.rows["Compaction style"] == "Pith checkpoint"
    editor.choose("Recall tool", "Inherit", "Compaction style", "Codex-style", "Save changes")
    assert saved(home)["models"] == {
        "a/1": {"effort": "low", "style": "codex"},
        "a/2": {"style": "codex"},
        "a/3": {"recall": True},
    }


def test_the_picker_opens_on_the_added_models_if_there_are_any(home):
    editor = Editor(home.places).choose("Global", BY_MODEL)
    available = ["main/chat", "side/sum", "side/tiny"]
    assert editor.screen.views == {
        "Scoped models": available,
        "All models": [*available, "locked/away"],
    }
    home.configure(models={"gone/model": {}})
    editor = Editor(home.places, catalogue_of(scoped=["side/tiny"])).choose("Global", BY_MODEL)
    assert list(editor.screen.views.items()) == [
        ("Added models", ["gone/model"]),
        ("Scoped models", ["side/tiny"]),
        ("All models", ["side/tiny", "main/chat", "side/sum", "gone/model", "locked/away"]),
    ]


def test_a_picker_adds_what_is_checked_unless_it_is_cancelled(home):
    editor = Editor(home.places).choose("Global", BY_MODEL)
    editor.check("side/tiny", then="cancel").choose(BY_MODEL)
    editor.press("ctrl+s", "side/tiny", checked=["main/chat", "side/sum"])
    assert saved(home) == {"models": {"main/chat": {}, "side/sum": {}}}


def test_policies_are_removed_from_the_picker_or_from_their_editor(home):
    home.configure(models={f"a/{n}": {} for n in range(6)})
    editor = Editor(home.places).choose("Global", BY_MODEL)
    editor.press("delete", "a/2", checked=["a/0", "a/1"]).press(
        "delete", "a/3", view="Added models"
    )
    assert editor.screen.views["Added models"] == ["a/2", "a/4", "a/5"]
    editor.check("a/4").choose("Remove policies", BY_MODEL).check("a/5").press("delete")
    assert len(saved(home)["models"]) == 6
    editor.save()
    assert saved(home)["models"] == {"a/2": {}}


def test_a_model_that_the_format_cannot_name_is_refused_and_the_draft_survives(home):
    catalogue = catalogue_of(models=[*MODELS, type(MODELS[0])(" leading space", "local")])
    editor = Editor(home.places, catalogue).choose("Global", "Defaults", "Recall tool", "On")
    assert " leading space" in editor.choose("Compaction model", "local").screen.problem
    editor.back().choose(BY_MODEL).check(" leading space/local")
    assert " leading space" in editor.screen.problem
    editor.save()
    assert saved(home) == {"defaults": {"recall": True}}


def test_a_model_shows_its_window_and_its_price(home):
    editor = defaults(home).choose("Compaction model")
    rows = {label: text.split() for label, text in editor.rows.items()}
    assert list(rows) == ["Default", "Use conversation model", "chat", "sum", "tiny"]
    assert (rows["sum"], rows["tiny"]) == (["1M", "$0.1/$0.4"], ["8k", "no", "price"])


def test_a_file_that_overrides_an_edit_is_named_with_its_command_and_left_alone(home):
    content = {"compactAtPercent": 20, "cooldownTurns": 3}
    path = home.write("auto-compact.json", content)
    home.write("compact-model.json", CHOICE)
    editor = defaults(home).choose("Context threshold").type("60%")
    assert editor.rows["Context threshold *"] == "60% → 20% · auto-compact.json"
    overrides = "auto-compact.json overrides this value."
    assert editor.screen.problem == f"{overrides} /autocompact changes it."
    assert editor.choose("Cooldown").type("2").screen.problem == f"{overrides} Change it in {path}."
    editor.choose("Compaction model", "Use conversation model")
    assert editor.screen.problem.endswith("overrides this value. /compact-model changes it.")
    editor.back().choose(BY_MODEL).check("main/chat")
    assert editor.choose("Context threshold").type("9k").screen.problem == ""
    editor.save()
    assert saved(home, name="auto-compact.json") == content


def test_no_command_is_named_for_a_projects_file(home):
    path = home.write("auto-compact.json", {"compactAtPercent": 20}, "project")
    editor = defaults(home, "This project").choose("Context threshold").type("60%")
    assert editor.screen.problem == f".pi/{path.name} overrides this value. Change it in {path}."


def test_a_stock_choice_outranks_what_a_small_file_implies(home):
    home.write("pi-cpt.json", CHOICE)
    defaults(home).choose("On failure", "Cancel compaction").save()
    assert home.policy().on_error == "cancel"
