"""Puts a message, and what was typed, into the form of a page that was made afresh."""

from markupsafe import Markup
from selectolax.lexbor import LexborHTMLParser, LexborNode

from stapes.server.web.dashboard.forms.submission import Submission, local

_FIELDS = "input[name]:not([type=hidden], [type=password], [type=file]), select[name], textarea[name]"
_NOTE = Markup('<p class="notice bad" role="alert" tabindex="-1" autofocus>{}.</p>')


def refilled(html: str, sent: Submission, message: str, needs_form: bool = False) -> str | None:
    """If the form has gone from the page, as a stale button does, the message stands at the top."""
    page = LexborHTMLParser(html)
    form = next((each for each in page.css("form") if each.attrs.get("action") == sent.action), None)
    if not (main := page.css_first("main")) or (needs_form and not form):
        return None
    for each in page.css("[autofocus]"):
        del each.attrs["autofocus"]
    for field in form.css(_FIELDS) if form else ():
        if (name := field.attrs["name"] or "") in sent.typed or sent.is_whole:
            _fill(field, sent.typed.get(name, []))
    if form:
        form.attrs["data-returned"] = ""
    note = LexborHTMLParser(_NOTE.format(message)).css("p")[0]
    if form and (heading := form.css_first("form > :is(h1, h2)")):
        heading.insert_after(note)
        _reveal(form)
    else:
        beside = form if form and form.css_first(f"form.stack :is({_FIELDS})") else main.first_child
        assert beside
        beside.insert_before(note)
        _reveal(beside)
    page.css("html")[0].attrs["data-address"] = local(sent.page)  # The script shows it as the page's address.
    return page.html


def _fill(field: LexborNode, texts: list[str]) -> None:
    if field.tag == "select":
        for option in field.css("option"):
            _switch(option, "selected", (option.attrs.get("value", option.text(strip=True)) or "") in texts)
    elif field.attrs.get("type") in ("checkbox", "radio"):
        _switch(field, "checked", (field.attrs.get("value", "on") or "") in texts)
    elif texts and field.tag == "textarea":
        for old in list(field.iter(include_text=True)):
            old.decompose()
        field.insert_child(texts[-1])
    elif texts:
        field.attrs["value"] = texts[-1]
        if texts[-1]:
            _reveal(field)


def _switch(node: LexborNode, attribute: str, is_on: bool) -> None:
    if is_on:
        node.attrs[attribute] = ""
    elif attribute in node.attrs:
        del node.attrs[attribute]


def _reveal(node: LexborNode) -> None:
    if parent := node.parent:
        if parent.tag == "details":
            parent.attrs["open"] = ""
        _reveal(parent)
