"""Makes a Java program start at the class Main, where every backend looks for it."""

import re

_PACKAGE = re.compile(r"^[ \t]*+package\s+[\w.]+\s*;", re.MULTILINE)
_PUBLIC_CLASS = re.compile(r"^([ \t]*+)public\s+(?=(?:final\s+)?class\b)", re.MULTILINE)
_LANDMARK = re.compile(
    r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""
    r"|(?P<brace>[{}])|\bclass\s+(?P<name>\w+)|(?P<main>\bvoid\s+main\s*\()"
)


def with_main_class(source: str) -> str:
    source = _PUBLIC_CLASS.sub(r"\1", _PACKAGE.sub("", source, count=1))
    depth, outer_classes, owners = 0, [], []
    for landmark in _LANDMARK.finditer(source):
        if brace := landmark["brace"]:
            depth += 1 if brace == "{" else -1
        elif landmark["name"] and not depth:
            outer_classes.append(landmark["name"])
        elif landmark["main"] and depth == 1:
            owners += outer_classes[-1:]
    if not owners or "Main" in outer_classes:
        return source
    signature = "public static void main(String[] arguments) throws Throwable"
    return f"{source}\nclass Main {{ {signature} {{ {owners[0]}.main(arguments); }} }}\n"
