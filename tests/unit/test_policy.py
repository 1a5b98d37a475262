"""Four formats, one policy: the tiers, each translation, and what small files imply."""

import pytest

from pith.errors import ConfigError
from pith.install.loader import still_installed
from pith.policy.compat import rejected_by_pi_compaction
from pith.policy.files import describe, load_policy, read_files
from pith.policy.places import Places, default_agent_dir
from pith.policy.policy import InlinePrompt, Policy, Threshold

CPT = {"provider": "deepseek", "model": "deepseek-flash"}
COMPACT_MODEL = {"provider": "side", "model": "org/sum", "thinkingLevel": "high"}


def percent(value):
    return Threshold(value, "percent")


def test_no_file_and_an_empty_object_both_give_the_defaults(home):
    assert (home.files().has_config, home.policy()) == (False, Policy())
    home.write("compaction.json", {})
    assert (home.files().has_config, home.policy()) == (True, Policy())


def test_the_agent_folder_follows_pis_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PI_CODING_AGENT_DIR", raising=False)
    assert default_agent_dir() == tmp_path / ".pi/agent"
    monkeypatch.setenv("PI_CODING_AGENT_DIR", "~/elsewhere")
    assert default_agent_dir() == tmp_path / "elsewhere"


def test_each_tier_overrides_the_one_before_field_by_field(home):
    fields = {"style": "codex", "effort": "low", "model": "a/1", "instructions": "1"}
    home.configure(**fields, models={"main/chat": {"model": "a/3", "instructions": "3"}})
    fields = {"effort": "high", "model": "a/2", "instructions": "2"}
    home.configure("project", **fields, models={"main/chat": {"instructions": "4"}})
    assert home.policy() == Policy(style="codex", effort="high", model="a/3", instructions="4")
    assert home.policy("main/other") == Policy(style="codex", **fields)


def test_an_untrusted_projects_files_are_not_even_read(home):
    home.write("compaction.json", "not JSON", "project")
    home.write("auto-compact.json", "not JSON", "project")
    files = read_files(Places(home.places.agent_dir))
    assert (files.has_config, files.errors, files.warnings) == (False, [], [])


def test_auto_merges_by_field_and_a_threshold_replaces_either_kind(home):
    by_model = {"main/chat": {"auto": {"thresholdPercent": 60}}}
    home.configure(auto={"enabled": False, "thresholdPercent": 75}, models=by_model)
    home.configure("project", auto={"thresholdTokens": 100_000})
    assert home.policy("a/b") == Policy(enabled=False, threshold=Threshold(100_000, "tokens"))
    assert home.policy() == Policy(enabled=False, threshold=percent(60))


def test_current_native_and_empty_instructions_reset_what_is_inherited(home):
    reset = {"model": "current", "style": "native", "instructions": "", "auto": {"enabled": True}}
    inherited = {"model": "a/b", "style": "codex", "instructions": "x", "auto": {"enabled": False}}
    home.configure(**inherited, models={"main/chat": reset})
    assert home.policy() == Policy()


def test_an_inline_prompt_is_replaced_whole(home):
    home.configure(style="custom", prompt={"system": "a", "summary": "b"})
    home.configure("project", prompt={"system": "c", "summary": "d"})
    assert home.policy().prompt == InlinePrompt("c", "d")


def test_a_model_key_matches_exactly_and_may_hold_slashes(home):
    home.configure(models={"router/org/model": {"effort": "low"}})
    keys = ["router/org/model", "org/model", "other/org/model", "router/org/Model"]
    assert [home.policy(key).effort for key in keys] == ["low", None, None, None]


def test_a_wildcard_matches_nothing_and_gets_a_warning(home):
    home.configure(models={"main/*": {"effort": "low"}})
    assert home.policy() == Policy()
    assert 'models["main/*"] matches nothing' in home.files().warnings[0]


def test_the_custom_style_needs_a_prompt_from_some_tier(home):
    path = home.configure(
        style="custom", models={"a/b": {"prompt": {"system": "s", "summary": "t"}}}
    )
    assert home.policy("a/b").prompt == InlinePrompt("s", "t")
    with pytest.raises(ConfigError, match=f'{path}: the style "custom" needs a "prompt"'):
        home.policy()


@pytest.mark.parametrize(
    ("document", "threshold"),
    [
        ({}, percent(80)),
        ({"compactAtPercent": 12.5}, percent(12.5)),
        ({"compactAtPercent": 100}, None),
        ({"percentRemaining": 30}, percent(70)),
        ({"percentRemaining": 30, "compactAtPercent": 20}, percent(20)),
        ({"compactAtPercent": 20, "models": {"chat": 25}}, percent(25)),
        ({"models": {"main/chat": 15, "chat": 25}}, percent(15)),
        ({"compactAtPercent": 20, "models": {"other/chat": 15}}, percent(20)),
        ({"compactAtPercent": 20, "models": {"chat": 100}}, None),
        ({"enabled": False, "compactAtPercent": 20, "models": {"chat": 25}}, None),
    ],
)
def test_auto_compact_json_gives_a_threshold_and_never_switches_pi_off(home, document, threshold):
    home.write("auto-compact.json", document)
    assert home.policy() == Policy(threshold=threshold)


def test_a_projects_auto_compact_json_merges_over_the_global_one_by_key(home):
    limits = {"a/full": 10, "both": 20, "mine": 30}
    shared = {"enabled": False, "cooldownTurns": 3, "continuePrompt": "Go on.", "models": limits}
    home.write("auto-compact.json", shared | {"compactAtPercent": 50})
    own = {"enabled": True, "percentRemaining": 60, "models": {"full": 11, "both": 21}}
    home.write("auto-compact.json", own | {"continueAfterCompact": False}, "project")
    assert home.policy() == Policy(
        threshold=percent(40),
        cooldown_turns=3,
        continue_prompt="Go on.",
        continue_after_compact=False,
    )
    assert [home.policy(f"a/{id}").threshold.value for id in ("full", "both", "mine")] == [
        10,
        21,
        30,
    ]


def test_pi_cpt_json_implies_a_fallback_and_a_time_limit(home):
    home.write("pi-cpt.json", CPT)
    model = "deepseek/deepseek-flash"
    assert home.policy() == Policy(
        model=model, effort="off", on_error="default", timeout_seconds=180
    )


def test_compact_model_json_wins_its_tier_and_brings_its_own_failure_handling(home):
    home.configure(model="a/b", effort="low")
    home.write("pi-cpt.json", CPT)
    home.write("compact-model.json", COMPACT_MODEL | {"note": "other keys are ignored"})
    assert home.policy() == Policy(model="side/org/sum", effort="high", exact_effort=True)
    assert home.files().warnings == []


def test_what_is_written_beats_what_is_implied(home):
    home.configure(onError="extractive", timeoutSeconds=5, auto={"thresholdTokens": 9})
    home.write("pi-cpt.json", CPT)
    home.write("auto-compact.json", {})
    policy = home.policy()
    assert (policy.on_error, policy.timeout_seconds) == ("extractive", 5)
    assert policy.threshold == Threshold(9, "tokens")


@pytest.mark.parametrize("name", ["pi-cpt.json", "compact-model.json"])
def test_a_file_whose_model_is_overridden_implies_nothing(home, name):
    home.write(name, COMPACT_MODEL)
    home.configure("project", model="a/b")
    assert home.policy() == Policy(model="a/b", effort="high")


def test_two_files_cancel_when_invalid_and_two_are_ignored(home):
    for name in ("auto-compact.json", "pi-cpt.json"):
        home.write(name, "[]")
    assert (home.files().has_config, home.policy(), len(home.files().warnings)) == (
        False,
        Policy(),
        2,
    )
    for name in ("compact-model.json", "compaction.json"):
        home.write(name, "[]")
        with pytest.raises(ConfigError, match=name):
            load_policy(home.files(), "main/chat")


def test_each_value_is_described_with_its_source(home):
    config = home.configure(models={"main/chat": {"auto": {"thresholdTokens": 100_000}}})
    cpt = home.write("pi-cpt.json", CPT)
    assert {
        "style: native · default",
        f"model: deepseek/deepseek-flash · {cpt}",
        f"auto.threshold: 100,000 tokens · {config}, models[main/chat]",
        f"timeoutSeconds: 180 · implied by {cpt}",
    } <= set(describe(home.policy()))


@pytest.mark.parametrize(
    "source",
    [
        "npm:@thgilciffart/pi-compaction",
        "git:github.com/thgilciffart/pi-compaction",
        "npm:@loka1/pi-auto-compact",
        "git:github.com/loka1/pi-auto-compact@v1",
        "npm:@runminton/pi-compact-model@0.1.0",
        "npm:pi-cpt",
    ],
)
def test_an_old_package_is_named_with_the_line_that_removes_it(home, source):
    home.write("settings.json", {"packages": ["npm:pi-cpt-theme", source]})
    home.write("settings.json", {"packages": [{"source": source}]}, "project")
    lines = [warning.partition("Run: ")[2] for warning in still_installed(home.places)]
    assert lines == [f"pi remove {source}", f"pi remove -l {source}"]


def test_an_old_extension_that_was_dropped_in_as_a_file_is_named(home):
    path = home.write("extensions/auto-compact.ts", "")
    home.write("extensions/my-auto-compact-notes.ts", "")
    home.write("settings.json", {"extensions": ["/x/pi-cpt/index.ts", "-/x/pi-compaction"]})
    listed, dropped = still_installed(home.places)
    assert 'Remove "/x/pi-cpt/index.ts" from "extensions"' in listed
    assert dropped.endswith(f"Delete {path}")


def test_a_field_that_pith_gains_later_counts_as_one_that_only_pith_knows():
    document = {"defaults": {"later": 1, "auto": {"thresholdTokens": 5, "later": True}}}
    assert rejected_by_pi_compaction(document) == ["defaults.later", "defaults.auto.later"]


def test_the_fields_that_only_pith_knows_are_listed():
    defaults = {"style": "pith", "effort": "low", "auto": {"enabled": True, "background": True}}
    document = {"defaults": defaults, "models": {"a/b": {"recall": True, "onError": "default"}}}
    found = ["defaults.style", "defaults.auto.background", 'models["a/b"].recall']
    assert rejected_by_pi_compaction(document) == found
