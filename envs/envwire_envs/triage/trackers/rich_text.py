"""Plain text from Jira's two rich forms: REST's document trees and the XML export's HTML."""

import re
from html import unescape
from typing import Any

_BLOCKS = {"paragraph", "heading", "rule", "blockCard", "embedCard", "taskItem", "decisionItem"}
_HTML_BLOCKS = {"p", "div", "li", "tr", "pre", "blockquote", *(f"h{n}" for n in range(1, 7))}
_OPENINGS = {"br": "\n", "li": "- ", "pre": "```\n", "td": "| "}
_TAG = re.compile(r"<(?:(/?)([a-zA-Z][^\s<>/]*)(?=[\s/>])|!--)([^<>]*)>")
# No character has such a number, and `unescape` raises on a very long one.
_HUGE_NUMBER = re.compile(r"&(?=#\d{10})")
_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n){2,}")


def from_document(node: Any) -> str:
    """Render Atlassian Document Format. A node of an unknown type gives its content."""
    if isinstance(node, list):
        return "".join(map(from_document, node))
    if not isinstance(node, dict):
        return ""
    match node:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "hardBreak"}:
            return "\n"
        case {"type": "mention", "attrs": dict(attrs)}:
            return f"[~{str(attrs.get('text') or attrs.get('id')).removeprefix('@')}]"
        case {"attrs": {"text": str(text)} | {"url": str(text)} | {"shortName": str(text)}}:
            pass
        case {"attrs": {"title": str(title)}}:
            text = f"{title}\n{from_document(node.get('content'))}"
        case _:
            text = from_document(node.get("content"))
    match kind := str(node.get("type")):
        case "codeBlock":
            return f"```\n{text}\n```\n"
        case "listItem":
            return f"- {text}"
        case "tableCell" | "tableHeader":
            return f"| {text.strip()} "
        case "tableRow":
            return f"{text}|\n"
    return f"{text}\n" if kind in _BLOCKS else text


def from_html(html: str) -> str:
    """Render the regular HTML that Jira writes. `html.parser` is quadratic on unclosed tags."""
    parts = []
    position, is_in_mention = 0, False
    for found in _TAG.finditer(html):
        parts.append(_unescape(html[position : found.start()]))
        position, is_end, tag = found.end(), found[1], (found[2] or "").lower()
        if tag == "a" and (is_in_mention if is_end else "user-hover" in found[3]):
            is_in_mention = not is_end
            parts.append("]" if is_end else "[~")
        elif not is_end:
            parts.append(_OPENINGS.get(tag, ""))
            position += tag == "br" and html.startswith("\n", position)
        elif tag in _HTML_BLOCKS:
            parts.append("\n```\n" if tag == "pre" else "\n")
    return _BLANK_LINES.sub("\n\n", "".join(parts) + _unescape(html[position:]))


def _unescape(text: str) -> str:
    return unescape(_HUGE_NUMBER.sub("&amp;", text))
