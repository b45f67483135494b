"""Plain text from Jira's two rich forms: REST's document trees and the XML export's HTML."""

import re
from html.parser import HTMLParser
from typing import Any

_BLOCKS = {"paragraph", "heading", "rule", "blockCard", "embedCard", "taskItem", "decisionItem"}
_HTML_BLOCKS = {"p", "div", "li", "tr", "pre", "blockquote", *(f"h{n}" for n in range(1, 7))}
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
    parser = _Text()
    parser.feed(html.replace("<![", "&lt;!["))
    parser.close()
    return _BLANK_LINES.sub("\n\n", "".join(parser.parts))


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_in_mention = False
        self._is_after_break = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and "user-hover" in (dict(attrs).get("class") or ""):
            self._is_in_mention = True
            self.parts.append("[~")
        self._is_after_break = tag == "br"
        self.parts.append({"br": "\n", "li": "- ", "pre": "```\n", "td": "| "}.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._is_in_mention:
            self._is_in_mention = False
            self.parts.append("]")
        elif tag in _HTML_BLOCKS:
            self.parts.append("\n```\n" if tag == "pre" else "\n")

    def handle_data(self, data: str) -> None:
        self.parts.append(data.removeprefix("\n") if self._is_after_break else data)
        self._is_after_break = False
