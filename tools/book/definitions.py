"""A definition with an anchor of its own, for the glossary and the API reference."""

from typing import Any

from docutils import nodes


def definition(
    anchor: str, kind: str, term: list[nodes.Node], meanings: list[nodes.definition]
) -> nodes.definition_list:
    """A list of one, so that the element with the anchor holds the meanings too."""
    mark = nodes.reference("", "#", refid=anchor, classes=["headerlink"], reftitle="Link to this")
    heading = nodes.term("", "", *term, nodes.Text(" "), mark)
    item = nodes.definition_list_item("", heading, *meanings)
    return nodes.definition_list("", item, ids=[anchor], classes=["entry", kind])


def setup(app: Any) -> None:
    app.add_css_file("definitions.css")
