"""One Markdown text as a page and its blocks, in Notion's internal shape."""

import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import orjson
import yaml
from markdown_it.token import Token

from notion_search_assets.lake.importers.markdown_syntax import (
    COMMON,
    NOTION,
    RichText,
    rich_text,
    visible_html,
)
from notion_search_assets.model.records import Key, Record, Value, make_record
from notion_search_assets.model.rich_text import clean

Rows = dict[Key, Value]
"""Records of one workspace that have no `seq` yet. A parent comes before its children."""

_FRONT_MATTER = re.compile(r"(?s)---[ \t]*\n(.{0,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_TITLE_FIELD = re.compile(r"(?m)^title:.*\n?(?:[ \t].*\n?)*")
_CHECKBOX = re.compile(r"\[([ xX])\](?:\s+|\Z)")
_IMAGE = re.compile(r"!\[[^\]]*\]\(\S*\)")
_HEADINGS = {"h1": "header", "h2": "sub_header"}
_CONTAINERS = {"blockquote": "quote", "aside": "callout", "table": "table", "tr": "table_row"}


def page_records(
    workspace: str, page_id: str, text: str, *, title: str | None = None, seq: int = 1, **fields: Any
) -> list[Record]:
    """A page at the top of its workspace, then its blocks. `fields` go into the page's own value.

    Without `title`, the front matter or a leading `# ` heading gives it.
    """
    rows = page_rows(page_id, text, title=title)
    rows["block", page_id] |= {"parent_table": "space", "parent_id": workspace} | fields
    return [make_record(table, id, workspace, seq, value) for (table, id), value in rows.items()]


def page_rows(page_id: str, text: str, *, title: str | None = None, untitled: str = "") -> Rows:
    """A page that has no parent yet, and its blocks."""
    stated_title, fields, body = _front_matter(normalized(text))
    references: dict[str, Any] = {}
    tokens = COMMON.parse(body, references)
    page = _PageBuilder(page_id, lambda source: rich_text(source, references))
    title = stated_title if title is None else title
    name = [[title]] if title else []
    start = next((i for i, token in enumerate(tokens) if token.type != "html_block"), 0)
    if tokens and tokens[start].tag == "h1":
        heading = rich_text(tokens[start + 1].content, references)
        if title is None or heading == name:
            name = heading
            del tokens[start : start + 3]
    if fields:
        page.add("text", {"title": [[fields]]})
    return page.build(name or [[untitled]], tokens)


def exported_page_rows(page_id: str, title: RichText, body: str, inline: Callable[[str], RichText]) -> Rows:
    """The same for the body of a page that Notion exported."""
    return _PageBuilder(page_id, inline).build(title, NOTION.parse(body))


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", text)).lstrip("\n")


def derived_id(*parts: object) -> str:
    return str(uuid.UUID(bytes=blake2b(orjson.dumps(parts), digest_size=16).digest()))


def _front_matter(text: str) -> tuple[str | None, str, str]:
    """The title, the other lines of the front matter, and the body. What is not a YAML mapping is body."""
    found = _FRONT_MATTER.match(text)
    try:
        fields = found and yaml.load(found[1], yaml.BaseLoader)
    except yaml.YAMLError, RecursionError, ValueError, OverflowError:
        return None, "", text
    if not found or not isinstance(fields, dict):
        return None, "", text
    if not isinstance(title := fields.get("title"), str):
        return None, found[1], text[found.end() :]
    return clean(title) or None, _TITLE_FIELD.sub("", found[1]).strip(), text[found.end() :]


class _PageBuilder:
    def __init__(self, page_id: str, inline: Callable[[str], RichText]) -> None:
        self._page_id, self._inline = page_id, inline
        self._page: Value = {"type": "page", "alive": True}
        self._blocks: list[tuple[Value, Value]] = []
        self._open: list[tuple[str, Value]] = [("page", self._page)]
        self._lists: list[str] = []

    def add(self, kind: str, properties: Value | None = None) -> Value:
        block: Value = {"type": kind, "alive": True, "properties": properties or {}}
        self._blocks.append((block, self._open[-1][1]))
        return block

    def build(self, title: RichText, tokens: list[Token]) -> Rows:
        for index, token in enumerate(tokens):
            self._read(token, tokens[index - 1])
        self._page["properties"] = {"title": title}
        return self._identified()

    def _read(self, token: Token, previous: Token) -> None:
        name, _, edge = token.type.rpartition("_")
        if token.type == "inline":
            self._text(token.content, previous)
        elif token.type == "html_block":
            self._text(visible_html(token.content), token)
        elif token.type in ("fence", "code_block"):
            self.add("code", {"title": [[token.content.strip("\n")]], "language": [[token.info.strip()]]})
        elif token.type == "hr":
            self.add("divider")
        elif name in ("bullet_list", "ordered_list"):
            if edge == "open":
                self._lists.append("bulleted_list" if name == "bullet_list" else "numbered_list")
            else:
                self._lists.pop()
        elif name == "list_item" or name in _CONTAINERS:
            if edge == "open":
                self._open.append((name, self.add(_CONTAINERS.get(name) or self._lists[-1])))
            # An <aside> may lack either tag. Every other container is balanced.
            elif name != "aside" or self._open[-1][0] == "aside":
                while self._open.pop()[0] != name:
                    pass

    def _text(self, source: str, opener: Token) -> None:
        name, parent = self._open[-1]
        if name == "tr":
            column = f"c{len(parent['properties'])}"
            parent["properties"][column] = self._inline(source)
            if opener.type == "th_open":
                layout = self._open[-2][1].setdefault("format", {"table_block_column_order": []})
                layout["table_block_column_order"].append(column)
        elif opener.type == "heading_open":
            self.add(_HEADINGS.get(opener.tag, "sub_sub_header"), {"title": self._inline(source)})
        # A list item, quote or callout holds its first paragraph itself.
        elif name != "page" and self._blocks[-1][0] is parent and not parent["properties"]:
            if name == "list_item" and (box := _CHECKBOX.match(source)):
                parent["type"], source = "to_do", source[box.end() :]
                parent["properties"]["checked"] = [["No" if box[1] == " " else "Yes"]]
            parent["properties"]["title"] = self._inline(source)
        elif _IMAGE.fullmatch(source):
            self.add("image", {"caption": self._inline(source)})
        elif text := self._inline(source):
            self.add("text", {"title": text})

    def _identified(self) -> Rows:
        """An id hashes the page id, type, text and occurrence, so inserting a block moves no other."""
        rows: Rows = {("block", self._page_id): self._page}
        ids = {id(self._page): self._page_id}
        seen: Counter[str] = Counter()
        for block, parent in self._blocks:
            text = {key: value for key, value in block["properties"].items() if key != "checked"}
            content = orjson.dumps((block["type"], text)).decode()
            block_id = ids[id(block)] = derived_id(self._page_id, content, seen[content])
            seen[content] += 1
            parent.setdefault("content", []).append(block_id)
            block |= {"parent_table": "block", "parent_id": ids[id(parent)]}
            rows["block", block_id] = block
        return rows
