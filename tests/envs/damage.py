"""Inputs that were valid until a few bytes were lost, added or repeated."""

from hypothesis import strategies as st


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start, source = (draw(st.integers(0, len(content))) for _ in range(2))
        junk = draw(st.binary(max_size=4) | st.just(content[source : source + 30]))
        content = content[:start] + junk + content[start + draw(st.integers(0, 40)) :]
    return content
