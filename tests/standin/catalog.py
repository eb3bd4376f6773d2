"""Unity Catalog's list of tables, for those that no pipeline owns."""

from tests.standin.workspace import Refusal, _page


class Catalog:
    def __init__(self, workspace):
        self._tables = []
        self._owned, workspace._tables = workspace._tables, self._list

    def create(self, full_name, table_type="MANAGED", data_source_format="DELTA", **more):
        """As in the real API, a view has no format."""
        stored = {} if "VIEW" in table_type else {"data_source_format": data_source_format}
        name = full_name.split(".")[2]
        self._tables.append({"name": name, "full_name": full_name, "table_type": table_type, **stored, **more})

    def _list(self, query):
        # It refuses where the catalog may not be read.
        self._owned(query)
        schema = f"{query['catalog_name']}.{query['schema_name']}"
        found = [table for table in self._tables if table["full_name"].startswith(f"{schema}.")]
        if not found:
            raise Refusal(404, "SCHEMA_DOES_NOT_EXIST", f"Schema '{schema}' does not exist.")
        return _page("tables", found, query, 2)
