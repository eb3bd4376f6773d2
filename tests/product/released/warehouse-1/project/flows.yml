- data_flow_id: "1"
  data_flow_group: shop
  source_format: cloudFiles
  source_details: {source_path_dev: /Volumes/shop/landing/orders}
  bronze_catalog_dev: shop
  bronze_database_dev: bronze
  bronze_table: orders
  bronze_reader_options: {cloudFiles.format: json, cloudFiles.inferColumnTypes: "true"}
  bronze_quality_engine: lakeflow
  bronze_quality_rules_path_dev: orders.rules.yml
  bronze_catalog_quarantine_dev: shop
  bronze_database_quarantine_dev: bronze
  bronze_quarantine_table: bad_orders

- data_flow_id: "2"
  data_flow_group: shop
  source_format: cloudFiles
  source_details: {source_path_dev: /Volumes/shop/landing/moves, source_schema_path: moves.ddl}
  bronze_catalog_dev: shop
  bronze_database_dev: bronze
  bronze_table: moves
  bronze_reader_options: {cloudFiles.format: csv, header: "true"}
  silver_catalog_dev: shop
  silver_database_dev: silver
  silver_table: customers
  silver_transformation_json_dev: silver.yml
  silver_cdc_apply_changes: {keys: [id], sequence_by: seq, scd_type: 2, except_column_list: [seq]}

- data_flow_id: "3"
  data_flow_group: shop
  source_format: cloudFiles
  source_details: {source_path_dev: /Volumes/shop/landing/prices, source_schema_path: prices.ddl}
  bronze_catalog_dev: shop
  bronze_database_dev: bronze
  bronze_table: prices
  bronze_reader_options: {cloudFiles.format: csv, header: "true"}
  bronze_cdc_apply_changes: {keys: [sku], sequence_by: seq, scd_type: 1, apply_as_deletes: price IS NULL}

- data_flow_id: "4"
  data_flow_group: shop
  source_format: snapshot
  source_details:
    snapshot_format: csv
    source_path_dev: /Volumes/shop/landing/stock/stock_
    source_schema_path: stock.ddl
  bronze_catalog_dev: shop
  bronze_database_dev: bronze
  bronze_table: stock
  bronze_apply_changes_from_snapshot: {keys: [sku], scd_type: 2}
