"""The styles of summary. Code asks a style's record what it does, and never tests its name."""

from typing import Literal, NamedTuple

StyleName = Literal["native", "claude-code", "codex", "custom", "pith", "extractive"]


class Style(NamedTuple):
    name: StyleName
    label: str
    description: str
    # What a model is asked: Pi's own summary request, a system prompt, notes, or nothing at all.
    request: Literal["pi", "prompt", "notes"] | None
    # The user supplies the system prompt. Otherwise it is the prompt file with the style's name.
    takes_prompt: bool = False
    # Code puts the result together, with the user's words and the files, under `summaryTokens`.
    is_checkpoint: bool = False

    @property
    def uses_model(self) -> bool:
        return self.request is not None


STYLES: dict[StyleName, Style] = {
    style.name: style
    for style in (
        Style("native", "Native Pi", "Pi's own prompt and format.", "pi"),
        Style(
            "claude-code",
            "Claude Code-style",
            "A long account of requests, files and errors.",
            "prompt",
        ),
        Style(
            "codex",
            "Codex-style",
            "A short note on progress, constraints and next steps.",
            "prompt",
        ),
        Style(
            "custom",
            "Saved prompt",
            "A prompt of your own, kept as a Markdown file.",
            "prompt",
            takes_prompt=True,
        ),
        Style(
            "pith",
            "Pith checkpoint",
            "A model's notes, with your own words and the files.",
            "notes",
            is_checkpoint=True,
        ),
        Style(
            "extractive",
            "Extractive checkpoint",
            "Only what code keeps. No model is called.",
            None,
            is_checkpoint=True,
        ),
    )
}
