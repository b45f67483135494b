"""Draws a learning curve as a small SVG."""

from collections.abc import Sequence
from typing import NamedTuple

WIDTH, HEIGHT, TOP, BOTTOM = 270, 170, 44, 214
TOOL_COLOURS = ("#8250df", "#1a7f37", "#bc4c00", "#6e7781")


class Point(NamedTuple):
    episodes: int
    reward: float
    calls: dict[str, float]


def draw(points: Sequence[Point], baseline: float) -> str:
    episodes = [point.episodes for point in points]
    rewards = [point.reward for point in points]
    left = _Panel(44, episodes, "Reward on unseen bugs (triage, easy)")
    left.line([baseline] * len(points), "#6e7781", 'stroke-dasharray="4 4"')
    left.text(WIDTH, left.y(baseline) + 15, f"best constant answer: {baseline:.2f}", "end")
    left.line(rewards, "#0969da")
    left.text(WIDTH, left.y(rewards[-1]) - 7, f"learned: {rewards[-1]:.2f}", "end", "#0969da")

    right = _Panel(374, episodes, "Share of episodes that call each tool")
    for row, (tool, colour) in enumerate(zip(points[0].calls, TOOL_COLOURS, strict=True)):
        right.line([point.calls[tool] for point in points], colour)
        right.text(WIDTH + 12, TOP + 12 + 18 * row, tool, "start", colour)

    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="770" height="262" viewBox="0 0 770 262" '
        'font-family="sans-serif" font-size="12">\n'
        "<title>Reward and tool calls against episodes of training</title>\n"
        '<rect width="770" height="262" rx="6" fill="#fff"/>\n'
        + "\n".join(left.parts + right.parts)
        + "\n</svg>\n"
    )


class _Panel:
    """A chart of values from 0 to 1."""

    def __init__(self, left: int, episodes: Sequence[int], title: str) -> None:
        self.parts = [f'<text x="{left}" y="24" font-weight="bold">{title}</text>']
        self._left = left
        self._xs = [left + WIDTH * count / episodes[-1] for count in episodes]
        for share in (0, 0.25, 0.5, 0.75, 1):
            y = self.y(share)
            self.parts.append(f'<path d="M{left} {y:.1f}h{WIDTH}" stroke="#e4e8ec"/>')
            self.text(-6, y + 4, f"{share:g}", "end")
            self.text(share * WIDTH, BOTTOM + 17, f"{share * episodes[-1] / 1000:.0f}k", "middle")
        self.text(WIDTH / 2, BOTTOM + 36, "episodes of training", "middle")

    def y(self, value: float) -> float:
        return BOTTOM - HEIGHT * value

    def line(self, values: Sequence[float], colour: str, style: str = 'stroke-width="2"') -> None:
        path = " ".join(f"{x:.1f},{self.y(v):.1f}" for x, v in zip(self._xs, values, strict=True))
        self.parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" {style}/>')

    def text(self, x: float, y: float, words: str, anchor: str, colour: str = "#57606a") -> None:
        place = f'x="{self._left + x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
        self.parts.append(f'<text {place} fill="{colour}">{words}</text>')
