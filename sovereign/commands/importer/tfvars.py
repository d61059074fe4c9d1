"""Reads a tfvars file, JSON or HCL. No message quotes it, since it holds secrets."""

import json
import re
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import Any

import hcl2
from hcl2.utils import SerializationOptions
from lark import Tree, UnexpectedInput

from sovereign.config import bounds
from sovereign.errors import InputError

MAX_BYTES = 128 << 10

# A string or a comment that is never closed still matches, so that no text is scanned twice.
_STRING = r'"(?:\\.|[^"\\\n])*+"?'
_COMMENT = r"(?://|#).*|/\*(?s:.*?)\*/|(?P<unclosed>/\*(?s:.*))"
_PLAIN = SerializationOptions(with_comments=False, preserve_heredocs=False, strip_string_quotes=True)
_LITERAL = {
    *("start", "body", "attribute", "new_line_or_comment", "expr_term", "tuple", "unary_op"),
    *("object", "object_elem", "object_elem_key", "string", "string_part", "int_lit", "float_lit"),
    *("literal_value", "heredoc_template", "heredoc_template_trim", "identifier", "keyword"),
}


def read(path: Path) -> dict[str, Any]:
    try:
        text = re.sub(
            r"\r\n?", "\n", bounds.read(path, MAX_BYTES, "tofu.auto.tfvars.json").decode("utf-8-sig")
        )
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text.\n  Save it as UTF-8.") from None
    bare = _without(r",(?=\s*[]}])", _without(_COMMENT, text))
    brackets = re.findall(r"[][(){}]", re.sub(_STRING, "", bare))
    if max(accumulate(1 if b in "[({" else -1 for b in brackets), default=0) > bounds.MAX_DEPTH:
        raise bounds.too_deep(path)
    try:
        values = _json(path, bare) if bare.lstrip().startswith(("{", "[")) else _hcl(path, text)
    except RecursionError:
        raise bounds.too_deep(path) from None
    if not isinstance(values, dict):
        raise InputError(f'{path}: is not a map of variables.\n  Write it as {{"region": "fsn1", ...}}.')
    try:
        json.dumps(values, ensure_ascii=False).encode()
    except UnicodeError:
        raise InputError(
            f"{path}: has a \\u escape that is half a character.\n  Write the character itself."
        ) from None
    return values


def _without(pattern: str, text: str) -> str:
    """Remove the matches that are outside strings. Newlines are kept, so line numbers stay the same."""
    return re.sub(
        rf"(?P<string>{_STRING})|{pattern}", lambda m: m[0] if m.lastgroup else "\n" * m[0].count("\n"), text
    )


def _once(path: Path, names: list[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1 and name != "//"]:
        raise InputError(f"{path}: {twice[0]} is set twice.\n  Keep one.")


def _json(path: Path, text: str) -> Any:
    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        _once(path, [name for name, _ in items])
        # This key is how tofu's JSON holds a comment.
        return {name: value for name, value in items if name != "//"}

    try:
        return json.loads(text, object_pairs_hook=pairs, parse_int=_number)
    except json.JSONDecodeError as error:
        fix = "Use double quotes, put a comma between entries, and close every bracket."
        raise InputError(f"{path}: line {error.lineno}: {error.msg}.\n  {fix}") from None


def _number(digits: str) -> int | str:
    """Convert digits to a number. Very long ones stay text, because Python refuses to convert them."""
    return int(digits) if len(digits) < 20 else digits


def _hcl(path: Path, text: str) -> Any:
    try:
        tree = hcl2.parses_to_tree(text + "\n")
    except UnexpectedInput as error:
        fix = 'Write name = "value", one to a line, and close every quote and bracket.'
        raise InputError(f"{path}: line {error.line}: is not valid HCL.\n  {fix}") from None
    # The library would hand back an expression's source as if it were the value.
    for node in tree.iter_subtrees():
        parts = [part for part in node.children if isinstance(part, Tree)]
        values = parts[1:] if node.data == "attribute" else parts
        if node.data not in _LITERAL or (node.data != "object_elem_key" and any(map(_is_name, values))):
            fix = "A tfvars file holds only plain values: quote text, and write ${ as $${."
            raise InputError(f"{path}: line {node.meta.line}: is an expression or a block.\n  {fix}")
    _once(path, [str(next(a.scan_values(bool))) for a in tree.find_data("attribute")])
    return _unescaped(hcl2.serialize(hcl2.transform(tree), serialization_options=_PLAIN))


def _is_name(node: Tree[Any]) -> bool:
    return node.data == "expr_term" and getattr(node.children[0], "data", None) == "identifier"


def _unescaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _unescaped(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_unescaped(item) for item in value]
    return re.sub(r"([$%])\1\{", r"\1{", value) if isinstance(value, str) else value
