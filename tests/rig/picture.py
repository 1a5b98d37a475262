"""A picture of `/pith show` in real Pi's terminal. The scripted server writes the notes."""

import sys
import tempfile
from contextlib import closing
from html import escape
from itertools import groupby
from pathlib import Path

from rig.provider import Reply
from rig.scripts import steps
from rig.terminal import ENTER, Terminal
from rig.world import World

COLUMNS, ROWS = 92, 30
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 18, 12
FOREGROUND, BACKGROUND = "d4d4d4", "18181e"
WORK = {
    "Move the invoices from floats to whole cents. Never change the public API.": """
## Instructions
- Never change the public API of `billing`.
## Goal
- Store every invoice amount as whole cents.
## Decisions
- Round half to even, as the ledger does, so that both give the same totals.
## Learned
- `Invoice.total()` is called from 14 places, all in `billing/` and `reports/`.
- The staging database listens on port 5432.
- Refunds are stored as negative amounts.
## Open
- Convert the model.
""",
    "Good. Now write the migration.": """
## Goal
- Store every invoice amount as whole cents, and migrate the 48,000 old rows.
## Learned
- 312 old invoices have three decimals. All were imported in 2019.
## Failed
- One `UPDATE` of all rows locked the table for 40 s. Batches of 1,000 do not.
## Done
- `migrations/0042_cents.py` converts the rows, and `make test` passes.
## Open
- Run the migration on staging, then compare its totals with the ledger's.
""",
}


def photograph(world):
    world.configure(style="pith", recall=True)
    world.settings(theme="dark")
    world.env |= {"HOME": str(world.root), "COLORTERM": "truecolor"}
    terminal = Terminal(world, columns=COLUMNS, rows=ROWS)
    for number, (prompt, notes) in enumerate(WORK.items()):
        world.provider.chat.extend([*steps(3, 300), Reply(f"Step {number} is done.")])
        world.provider.summarize = Reply(notes)
        terminal.command(prompt)
        terminal.see(f"Step {number} is done.")
        terminal.command("/pith compact")
        terminal.wait(lambda count=number: world.log("compaction_end")[count:])
        terminal.see("/pith history")
    terminal.command("/pith show")
    terminal.see("of the latest compaction")
    terminal.press("/port 5432", ENTER)
    terminal.see("Hit 1 of 1")
    return terminal.screen


def svg(screen):
    """Each run of cells is placed and stretched to its columns, so any monospace font will do."""
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height}" font-size="14" '
        f'width="{width:g}" font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">',
        f'<rect width="100%" height="100%" rx="8" fill="#{BACKGROUND}"/>',
    ]
    for row in range(ROWS):
        cells = [screen.buffer[row][column] for column in range(COLUMNS)]
        x, y = MARGIN, MARGIN + row * CELL_HEIGHT
        for (ink, paper, is_bold), run in groupby(cells, look):
            text = "".join(cell.data for cell in run)
            length, shown = len(text) * CELL_WIDTH, text.rstrip()
            if paper != BACKGROUND:
                size = f'width="{length:g}" height="{CELL_HEIGHT}"'
                parts.append(f'<rect x="{x:g}" y="{y}" {size} fill="#{paper}"/>')
            if shown:
                style = f'fill="#{ink}"' + ' font-weight="bold"' * is_bold
                place = f'x="{x:g}" y="{y + 14}" textLength="{len(shown) * CELL_WIDTH:g}"'
                parts.append(f'<text {place} {style} xml:space="preserve">{escape(shown)}</text>')
            x += length
    return "\n".join([*parts, "</svg>", ""])


def look(cell):
    ink = FOREGROUND if cell.fg == "default" else cell.fg
    paper = BACKGROUND if cell.bg == "default" else cell.bg
    return (paper, ink, cell.bold) if cell.reverse else (ink, paper, cell.bold)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder))) as world:
        Path(sys.argv[1]).write_text(svg(photograph(world)), "utf-8")
