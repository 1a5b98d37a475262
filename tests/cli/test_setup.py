"""`pith install`, `uninstall` and `doctor`, where they need no Pi."""

import json

from pith.policy.files import RECOMMENDED, WHAT_RECOMMENDED_DOES


def test_install_writes_the_recommended_policy_once_and_uninstall_keeps_it(pith, agent_dir):
    config = agent_dir / "compaction.json"
    assert "/pith on" in pith("install", "--stock").out
    assert (config.exists(), (agent_dir / "pith/asked").read_text()) == (False, "")
    assert "\n".join(WHAT_RECOMMENDED_DOES) in pith("install").out
    assert json.loads(config.read_text()) == {"defaults": RECOMMENDED}
    config.write_text(mine := '{"defaults": {"style": "codex", "recall": true}}')
    assert "Kept your compaction.json" in pith("install").out
    assert "Removed" in pith("uninstall").out
    assert pith("uninstall").code == 0
    assert (list((agent_dir / "extensions").iterdir()), config.read_text()) == ([], mine)


def test_install_and_doctor_name_an_old_extension_and_spare_a_strangers_file(pith, agent_dir):
    (agent_dir / "settings.json").write_text('{"packages": ["npm:pi-cpt"]}')
    assert "pi remove npm:pi-cpt" in pith("install").out
    assert not (agent_dir / "compaction.json").exists()
    assert "FAIL extensions: pi-cpt is still installed" in pith("doctor").out
    (theirs := agent_dir / "extensions/pith.ts").write_text("// someone else's")
    assert "not written by Pith" in pith("install").complaint
    pith("uninstall")
    assert theirs.read_text() == "// someone else's"


def test_uninstall_names_pi_compaction_only_to_someone_who_has_it(pith, agent_dir):
    (agent_dir / "compaction.json").write_text('{"defaults": {"recall": true}}')
    assert "pi-compaction" not in pith("uninstall").out
    (agent_dir / "settings.json").write_text('{"packages": ["npm:pi-compaction"]}')
    assert "pi-compaction would reject these fields" in pith("uninstall").out
