"""A Python file as statements that run one by one."""

import __future__

import ast
import warnings
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

# Among the builtins that a user's file gets.
REFUSE_WRITE, SQL_ITEMS = "__sdp_refuse_write__", "__sdp_sql_items__"


@dataclass(frozen=True)
class Statement:
    """One at the top of its file."""

    node: ast.stmt
    code: CodeType

    @property
    def names(self) -> list[str]:
        """Those that it sets."""
        found, pending = [], list[ast.AST]([self.node])
        while pending:
            match node := pending.pop():
                case ast.FunctionDef() | ast.ClassDef():
                    found.append(node.name)
                case ast.alias():
                    found.append(node.asname or node.name.partition(".")[0])
                case ast.Name(ctx=ast.Store()):
                    found.append(node.id)
                case ast.comprehension() | ast.Lambda():
                    pass
                case _:
                    pending += ast.iter_child_nodes(node)
        return found


@lru_cache(maxsize=256)
def statements_of(text: str, file: str) -> list[Statement]:
    """Raises SyntaxError."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.fix_missing_locations(_Adapted().visit(ast.parse(text, file)))
        is_lazy = any(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)
        return [compiled(node, file, __future__.annotations.compiler_flag if is_lazy else 0) for node in tree.body]


def compiled(node: ast.stmt, file: str, flags: int = 0) -> Statement:
    return Statement(node, compile(ast.Module([node], []), file, "exec", flags, dont_inherit=True))


class _Adapted(ast.NodeTransformer):
    """For the methods of a real DataFrame that we have to come before."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        # Other objects have a `filter` too, so only where it is given text with a colon.
        is_path = [isinstance(a, ast.Constant | ast.JoinedStr) and ":" in ast.unparse(a) for a in node.args] == [True]
        if method == "selectExpr" or (method in ("where", "filter") and is_path):
            node.args = [ast.Starred(ast.Call(ast.Name(SQL_ITEMS, ast.Load()), node.args, []), ast.Load())]
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        # Trying production files must be harmless, and Lakeflow forbids a DataFrame's own writers too.
        inner = node.value
        if node.attr == "writeTo" or (isinstance(inner, ast.Attribute) and inner.attr in ("write", "writeStream")):
            return ast.copy_location(ast.Call(ast.Name(REFUSE_WRITE, ast.Load()), [], []), node)
        return self.generic_visit(node)
