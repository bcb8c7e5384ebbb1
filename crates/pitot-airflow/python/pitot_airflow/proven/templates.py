"""Takes a template apart into the constructs that are listed, or says which part of it is not."""

import re
import zoneinfo
from collections.abc import Container, Iterable
from typing import Any

import jinja2
from jinja2 import nodes

from . import StaysInPython
from .constructs import (
    CHOICES,
    DATE_TOKENS,
    DIRECTIVES,
    EXPRESSIONS,
    HOLES,
    INPUT_FORMATS,
    OLD_EXPRESSIONS,
    STATEMENTS,
    YEARS,
    listed,
)

PARSER = jinja2.Environment(extensions=["jinja2.ext.do"])
LITERALS = {str: "text", int: "int", float: "float", bool: "bool", type(None): "none"}
OLD = listed(OLD_EXPRESSIONS)
TYPES = {**listed(EXPRESSIONS), **OLD}
PATTERNS = {text: next(PARSER.parse(f"{{{{ {text} }}}}").find_all(nodes.Expr)) for text in TYPES}


class Reading:
    """Reads the templates of one task. `used` collects the constructs and statements that they hold."""

    def __init__(self, dag_id: str, task_ids: Container[str], has_old_names: bool) -> None:
        self.dag_id = dag_id
        self.task_ids = task_ids
        self.has_old_names = has_old_names
        self.used: set[str] = set()
        self.variables: dict[str, str] = {}
        self.types: dict[int, str | None] = {}

    def read(self, source: str) -> nodes.Template:
        self.variables = {}
        self.types = {}
        try:
            tree = PARSER.parse(source)
            self.statements(tree.body, is_in_loop=False)
        except jinja2.TemplateSyntaxError as error:
            raise StaysInPython(f"a template has faulty syntax ({error})") from None
        except RecursionError:
            raise StaysInPython("a template is nested too deeply") from None
        return tree

    def statements(self, body: Iterable[nodes.Node], is_in_loop: bool) -> None:
        for node in body:
            if isinstance(node, nodes.Output):
                for part in node.nodes:
                    self.need(part, f"{HOLES['PRINTED']} markup")
            elif isinstance(node, nodes.If):
                self.need(node.test, HOLES["VALUE"])
                self.statements([*node.body, *node.elif_, *node.else_], is_in_loop)
            elif isinstance(node, nodes.For) and not (node.else_ or node.test or node.recursive):
                outer = dict(self.variables)
                self.bind(node.target, "text" if self.need(node.iter, HOLES["ITEMS"]) == "list" else "data")
                self.statements(node.body, is_in_loop=True)
                self.variables = outer
            elif isinstance(node, nodes.Assign) and not is_in_loop:
                self.bind(node.target, self.need(node.node, f"{HOLES['PRINTED']} {HOLES['SHIFT']}"))
            else:
                raise StaysInPython(f"a template has this form of the tag {type(node).__name__.lower()}")
            self.used |= {type(node).__name__} & set(STATEMENTS)

    def bind(self, target: nodes.Node, kind: str) -> None:
        if not isinstance(target, nodes.Name):
            raise StaysInPython("a template sets several names at once")
        is_taken = any(re.match(rf"{target.name}\b", construct) for construct in TYPES)
        if is_taken or self.variables.setdefault(target.name, kind) != kind:
            raise StaysInPython(f"a template gives {target.name} another meaning")

    def need(self, node: nodes.Node, kinds: str) -> str:
        kind = self.type_of(node)
        if kind not in kinds.split():
            raise StaysInPython(f"a template has {self.culprit(node)}")
        return str(kind)

    def type_of(self, node: nodes.Node) -> str | None:
        """Returns None for an expression that is not made of listed constructs."""
        if id(node) not in self.types:
            self.types[id(node)] = self.find_type(node)
        return self.types[id(node)]

    def find_type(self, node: nodes.Node) -> str | None:
        if isinstance(node, nodes.TemplateData):
            return "text"
        if isinstance(node, nodes.Const):
            return LITERALS[type(node.value)]
        if isinstance(node, nodes.Name) and node.name in self.variables:
            return self.variables[node.name]
        for construct, pattern in PATTERNS.items():
            if (self.has_old_names or construct not in OLD) and self.matches(pattern, node):
                self.used.add(construct)
                return TYPES[construct]
        return None

    def matches(self, pattern: Any, part: Any) -> bool:
        """Compares a node, a list of nodes or a field of a node with the same part of a construct."""
        if isinstance(pattern, nodes.Name) and pattern.name.isupper():
            return isinstance(part, nodes.Expr) and self.fills(pattern.name, part)
        if type(pattern) is not type(part):
            return False
        if isinstance(pattern, nodes.Concat):
            return all(self.matches(pattern.nodes[0], piece) for piece in part.nodes)
        if isinstance(pattern, nodes.Node):
            return all(self.matches(value, getattr(part, field)) for field, value in pattern.iter_fields())
        if isinstance(pattern, list) and pattern and isinstance(pattern[0], nodes.Keyword):
            # Keywords come in any order, and a hole stands for any number of them.
            are_known = all(any(self.matches(known, given) for known in pattern) for given in part)
            return are_known and all(any(self.matches(known, given) for given in part) for known in pattern)
        if isinstance(pattern, list):
            return len(pattern) == len(part) and all(map(self.matches, pattern, part))
        if pattern == "KEY":
            return not hasattr(dict, part) and not part.startswith("_")
        return part in CHOICES[pattern].split() if pattern in CHOICES else bool(pattern == part)

    def fills(self, hole: str, node: nodes.Expr) -> bool:
        if hole in HOLES:
            return self.type_of(node) in HOLES[hole].split()
        if hole == "YEAR":
            return isinstance(node, nodes.Const) and node.value in YEARS
        if not isinstance(node, nodes.Const) or not isinstance(text := node.value, str):
            return False
        if hole == "FORMAT":
            return set(re.findall(r"%-?.?", text)) <= set(DIRECTIVES.split())
        if hole == "TOKENS":
            runs = {run for run, _ in re.findall(r"(([^-/_:. \d])\2*)", text)}
            return runs <= set(DATE_TOKENS.split())
        if hole == "ZONE":
            return is_zone(text)
        known: dict[str, Container[str]] = {
            "TASK": self.task_ids,
            "OWN_DAG": [self.dag_id],
            "INPUT_FORMAT": INPUT_FORMATS,
        }
        return text in (known[hole] if hole in known else CHOICES[hole].split())

    def culprit(self, node: nodes.Node) -> str:
        """Names the innermost part of an expression that is not listed."""
        is_call = isinstance(node, nodes.Call)
        named = node.node if isinstance(node, nodes.Call) else node
        path = []
        while isinstance(named, nodes.Getattr) and self.type_of(named.node) is None:
            path.append(named.attr)
            named = named.node
        if isinstance(named, nodes.Name):
            name = ".".join([named.name, *reversed(path)])
            is_listed = is_call and any(construct.startswith(f"{name}(") for construct in TYPES)
            return f"{name} with such arguments" if is_listed else name
        if isinstance(named, nodes.Getattr):
            return f"this use of .{named.attr}"
        for child in named.iter_child_nodes():
            if isinstance(child, nodes.Expr) and not isinstance(child, nodes.Slice) and self.type_of(child) is None:
                return self.culprit(child)
        if isinstance(named, (nodes.Filter, nodes.Test)):
            return f"this use of the {type(named).__name__.lower()} {named.name}"
        return f"this use of {getattr(named, 'operator', None) or 'a ' + type(named).__name__ + ' expression'}"


def is_zone(name: str) -> bool:
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True
