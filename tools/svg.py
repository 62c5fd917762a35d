"""Draws screens of the app as SVG. Lines and blocks are shapes, so that no font leaves gaps."""

from html import escape
from itertools import groupby

from rich.cells import cell_len

WIDTH, HEIGHT, MARGIN = 9, 19, 10
FONTS = "DejaVu Sans Mono,Menlo,Consolas,monospace"
# The sides of its cell that each glyph reaches: up, down, left and right.
_SIDES = "lr ud dr dl ur ul dlr ulr udr udl udlr lr ud dr dl ur ul l"
LINES = dict(zip("─│╭╮╰╯┬┴├┤┼━┃┏┓┗┛╸", _SIDES.split(), strict=True))
ROUND, HEAVY = "╭╮╰╯", "━┃┏┓┗┛╸"
# Width and height, in eighths of a cell.
BLOCKS = {glyph: (8, index + 1) for index, glyph in enumerate("▁▂▃▄▅▆▇█")}
BLOCKS |= {glyph: (index + 1, 8) for index, glyph in enumerate("▏▎▍▌▋▊▉")}


def _colours(style, page):
    ink = style.color.get_truecolor().hex if style and style.color else "#cccccc"
    ground = style.bgcolor.get_truecolor().hex if style and style.bgcolor else page
    return (ground, ink) if style and style.reverse else (ink, ground)


def _line(glyph, count, x, y, ink):
    middle = f"{x + WIDTH / 2} {y + HEIGHT / 2}"
    ends = {
        "u": f"{x + WIDTH / 2} {y}",
        "d": f"{x + WIDTH / 2} {y + HEIGHT}",
        "l": f"{x} {y + HEIGHT / 2}",
        "r": f"{x + WIDTH * count} {y + HEIGHT / 2}",
    }
    path = "".join(f"M{middle}L{ends[side]}" for side in LINES[glyph])
    if glyph in ROUND:
        path = f"M{ends[LINES[glyph][0]]}Q{middle} {ends[LINES[glyph][1]]}"
    heavy = ' stroke-width="3"' * (glyph in HEAVY)
    return f'<path d="{path}" stroke="{ink}"{heavy}/>'


def _run(glyph):
    """Glyphs with the same key are drawn together."""
    if glyph in "─━" or BLOCKS.get(glyph, (0,))[0] == 8:
        return glyph
    return object() if glyph in LINES or glyph in BLOCKS or not glyph.isascii() else ""


def _segment(segment, x, y, page):
    ink, ground = _colours(segment.style, page)
    if ground != page:
        size = f'width="{segment.cell_length * WIDTH}" height="{HEIGHT}"'
        yield f'<rect x="{x}" y="{y}" {size} fill="{ground}"/>'
    for _, run in groupby(segment.text, _run):
        words = "".join(run)
        if words[0] in LINES:
            yield _line(words[0], len(words), x, y, ink)
        elif words[0] in BLOCKS:
            across, up = BLOCKS[words[0]]
            width, height = len(words) * WIDTH * across / 8, HEIGHT * up / 8
            size = f'width="{width}" height="{height}"'
            yield f'<rect x="{x}" y="{y + HEIGHT - height}" {size} fill="{ink}"/>'
        elif shown := words.strip():
            left = x + (len(words) - len(words.lstrip())) * WIDTH
            bold = ' font-weight="bold"' * bool(segment.style and segment.style.bold)
            length = f'textLength="{cell_len(shown) * WIDTH}"'
            place = f'x="{left}" y="{y + 14}"'
            bold += ' text-decoration="underline"' * bool(segment.style and segment.style.underline)
            yield f'<text {place} {length} fill="{ink}"{bold}>{escape(shown)}</text>'
        x += cell_len(words) * WIDTH


def _screen(strips, page):
    shapes = []
    for row, strip in enumerate(strips):
        x = MARGIN
        for segment in strip:
            shapes += _segment(segment, x, MARGIN + row * HEIGHT, page)
            x += segment.cell_length * WIDTH
    return "".join(shapes)


def _document(strips, page, body, more_lines=0):
    width = strips[0].cell_length * WIDTH + 2 * MARGIN
    height = (len(strips) + more_lines) * HEIGHT + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" xml:space="preserve" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="14.95">'
        f"<style>path{{fill:none}}rect{{shape-rendering:crispEdges}}</style>"
        f'<rect width="{width}" height="{height}" rx="8" fill="{page}"/>{body}</svg>\n'
    )


def picture(strips, page):
    return _document(strips, page, _screen(strips, page))


def animation(frames, page):
    """Each frame is a screen's strips, its caption and its seconds. Unanimated, the first shows."""
    total, start, body = sum(seconds for _, _, seconds in frames), 0, []
    for index, (strips, caption, seconds) in enumerate(frames):
        shown, hidden = 100 * start / total, 100 * (start + seconds) / total
        steps = f"0%{{opacity:0}}{shown:.2f}%{{opacity:1}}{hidden:.2f}%{{opacity:0}}"
        place = f'x="50%" y="{MARGIN + (len(strips) + 1.4) * HEIGHT}" text-anchor="middle"'
        playing = f"animation:f{index} {total:g}s step-end infinite"
        body.append(
            f"<style>@keyframes f{index}{{{steps}}}</style>"
            f'<g opacity="{int(not index)}" style="{playing}">'
            f'{_screen(strips, page)}<text {place} fill="#ffffff" font-weight="bold">'
            f"{escape(caption)}</text></g>"
        )
        start += seconds
    return _document(frames[0][0], page, "".join(body), more_lines=2)
