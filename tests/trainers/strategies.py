"""Tools with any names and descriptions, and schemas such as a hosted class can publish."""

from hypothesis import strategies as st

from envwire import Tool

_PIECES = st.sampled_from(["Args", "Returns", "Raises", "(choices", "self", "from", *":)_-1·é \n"])
TEXT = st.lists(_PIECES | st.text(max_size=3), max_size=4).map("".join)
_PLAIN = st.sampled_from(["string", "integer", "number", "boolean", "null", "object", "array"])


def _described(**fields):
    return st.fixed_dictionaries(fields, optional={"description": TEXT})


def _objects(inner):
    return _described(type=st.just("object"), properties=st.dictionaries(TEXT, inner, max_size=4))


_SCHEMAS = st.recursive(
    _described(type=_PLAIN) | _described(type=st.just("string"), enum=st.lists(TEXT, max_size=3)),
    lambda inner: _described(type=st.just("array"), items=inner) | _objects(inner),
    max_leaves=4,
)
TOOLS = st.builds(Tool, st.just("act"), TEXT, _objects(_SCHEMAS))
