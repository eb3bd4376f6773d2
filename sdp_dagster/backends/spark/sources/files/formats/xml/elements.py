"""From an XML element to a typed value, and to the part of it that the type has no room for.

An element comes as a variant: its text, an object of its attributes, children and text, or an
array if it is repeated. Spark's own typed parser drops what it does not expect, without a trace.
"""

from collections.abc import Mapping

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.spark.sources.files.values import TextValues


class XmlValues:
    """Builds the Spark expressions that turn XML elements into typed values."""

    def __init__(self, options: Mapping[str, str], case_sensitive: bool, texts: TextValues) -> None:
        self._texts = texts
        self._options = options
        self._case_sensitive = case_sensitive
        self._text_key = options.get("valuetag", "_VALUE")
        self._prefix = options.get("attributeprefix", "_")

    def members(self, element: Column) -> Column:
        """Attributes, children and text as a map. Of a repeated element, the last counts, as in Spark."""
        last = F.try_element_at(_repeats(element), F.lit(-1))
        as_text = F.when(last.isNotNull(), F.create_map(F.lit(self._text_key), last))
        return F.coalesce(last.try_cast("map<string,variant>"), as_text)

    def member(self, members: Column, name: str) -> Column:
        if self._case_sensitive:
            return F.try_element_at(members, F.lit(name))
        return F.get(F.map_values(F.map_filter(members, lambda key, _: self._is(key, name))), 0)

    def markup(self, element: Column, tag: str) -> Column:
        names = {"rowTag": tag, "valueTag": self._text_key, "attributePrefix": self._prefix or "_"}
        # The check of names would refuse a namespace's prefix.
        return F.to_xml(element, {**names, "indent": "", "validateName": "false"})

    def typed(self, element: Column, kind: T.DataType) -> Column:
        if isinstance(kind, T.VariantType):
            return element
        present = ~F.is_variant_null(element) & element.isNotNull()
        if isinstance(kind, T.ArrayType):
            return F.when(
                element.isNotNull(), F.transform(_repeats(element), lambda e: self.typed(e, kind.elementType))
            )
        members = self.members(element)
        if isinstance(kind, T.StructType):
            return F.when(
                present, F.struct(*(self.typed(self.member(members, f.name), f.dataType).alias(f.name) for f in kind))
            )
        if isinstance(kind, T.MapType):
            return F.when(present, F.transform_values(members, lambda _, e: self.typed(e, kind.valueType)))
        text = F.try_element_at(members, F.lit(self._text_key)).try_cast("string")
        if isinstance(kind, T.StringType):
            content = F.map_filter(members, lambda key, _: ~self._is_attribute(key))
            inner = F.regexp_replace(self.markup(F.to_variant_object(content), "e"), r"\A<e>|</e>\z", "")
            empty = F.when(element.isNotNull() & F.lit("nullvalue" not in self._options), "")
            has_children = F.exists(F.map_keys(content), lambda key: key != self._text_key)
            return F.when(has_children, inner).otherwise(F.coalesce(text, empty))
        # XML also spells a flag as 1 or 0.
        return text.try_cast(kind) if isinstance(kind, T.BooleanType) else self._texts.typed(text, kind)

    def leftovers(self, members: Column, typed: Column, schema: T.StructType, strangers: bool) -> Column:
        """The members that the struct lacks. Without `strangers`, only those of the wrong type."""

        def leftover(key: Column, element: Column) -> Column:
            cases = F.when(F.is_variant_null(element), None)
            for field in schema:
                lost = self._lost(element, typed[field.name], field.dataType, strangers)
                cases = cases.when(self._is(key, field.name), lost)
            return cases.otherwise(F.when(F.lit(strangers), element))

        return F.map_filter(F.transform_values(members, leftover), lambda _, element: element.isNotNull())

    def _lost(self, element: Column, typed: Column, kind: T.DataType, strangers: bool) -> Column:
        lost, members = F.when(F.is_variant_null(element), F.lit(None).cast("variant")), self.members(element)
        if isinstance(kind, T.VariantType):
            return lost
        if isinstance(kind, T.ArrayType):
            parts = F.zip_with(_repeats(element), typed, lambda e, t: self._lost(e, t, kind.elementType, strangers))
            return lost.when(F.exists(parts, lambda part: part.isNotNull()), element)
        if strangers:
            lost = lost.when(F.size(_repeats(element)) > 1, element)
        if isinstance(kind, T.MapType):
            parts = F.transform_values(
                members, lambda key, e: self._lost(e, F.try_element_at(typed, key), kind.valueType, strangers)
            )
            return lost.when(F.exists(F.map_values(parts), lambda part: part.isNotNull()), element)
        if isinstance(kind, T.StructType):
            rest = self.leftovers(members, typed, kind, strangers)
        elif isinstance(kind, T.StringType):
            rest = F.map_filter(members, lambda key, _: self._is_attribute(key) & F.lit(strangers))
        else:
            content = F.map_filter(members, lambda key, _: ~self._is_attribute(key))
            lost = lost.when(typed.isNull() & (F.size(content) > 0), element)
            rest = F.map_filter(members, lambda key, _: (key != self._text_key) & F.lit(strangers))
        return lost.when(F.size(rest) > 0, F.to_variant_object(rest))

    def _is(self, key: Column, name: str) -> Column:
        return key == name if self._case_sensitive else F.lower(key) == name.lower()

    def _is_attribute(self, key: Column) -> Column:
        return key.startswith(self._prefix) & (key != self._text_key) & F.lit(bool(self._prefix))


def _repeats(element: Column) -> Column:
    return F.coalesce(element.try_cast("array<variant>"), F.array(element))
