"""Which section a heading in a reply means. Models reword and translate the ones asked for."""

import re

from pith.compaction.notes.notebook import HEADINGS, Heading

_OTHER_NAMES: dict[Heading, str] = {
    "Instructions": "instruction|rules|constraints|preferences|constraints preferences"
    "|指令|指示|说明|规则|要求|指示事項|지시|지침|지시 사항|instrucciones|instruções|anweisungen"
    "|consignes|инструкции|указания",
    "Goal": "goals|objective|objectives|目标|目標|목표|objetivo|ziel|objectif|цель",
    "Decisions": "decision|key decisions|决策|决定|決策|決定|決定事項|결정|결정 사항|decisiones"
    "|decisões|entscheidungen|décisions|решения",
    "Learned": "learnt|learnings|findings|facts|critical context|已了解|了解|已知|学到|所学|发现"
    "|已知信息|经验|学んだこと|判明したこと|배운 점|알게 된 것|aprendido|gelernt|erkenntnisse"
    "|appris|выяснено|изучено",
    "Failed": "failures|failed attempts|失败|失敗|실패|fallido|fallos|falhas|fehlgeschlagen"
    "|échecs|неудачи",
    "Done": "completed|finished|progress|完成|完了|완료|hecho|feito|concluído|erledigt|fait"
    "|сделано|выполнено",
    "Open": "next|next steps|todo|to do|pending|remaining|in progress|blocked|not done"
    "|open items|open questions|待办|未完成|待完成|未决|待处理|待解决|下一步|未完了|未解決"
    "|미완료|미해결|남은 작업|pendiente|pendente|offen|en cours|à faire|открыто|осталось",
}
_SECTIONS = {
    name: heading
    for heading in HEADINGS
    for name in [heading.lower(), *_OTHER_NAMES[heading].split("|")]
}
_MAX_WORDS = 4


def section_named(title: str) -> Heading | None:
    """The section that has just this name, as in "1. Goal" or "目标 (Goal)"."""
    parts = (_words(part) for part in re.split(r"[(（/]", title))
    return next((_SECTIONS[part] for part in parts if part in _SECTIONS), None)


def section_mentioned(title: str) -> Heading | None:
    """The section whose name is part of a short title, as in "What was learned" or "已完成"."""
    words = _words(title)
    if len(words.split()) > _MAX_WORDS or re.search(r"\bnot\b", words):
        return None
    found = (n for n in _SECTIONS if (f" {n} " in f" {words} " if n.isascii() else n in words))
    return _SECTIONS.get(max(found, key=len, default=""))


def _words(title: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^[\W\d]+", "", title.lower())))
