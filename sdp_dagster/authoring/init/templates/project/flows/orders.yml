- data_flow_id: "100"
  data_flow_group: orders
  source_format: cloudFiles
  source_details:
    source_path_dev: /Volumes/{uc_catalog_name}/{uc_schema_name}/landing/orders
    source_path_prod: /Volumes/{uc_catalog_name}/{uc_schema_name}/landing/orders
    source_schema_path: ../schemas/orders.ddl

  bronze_catalog_dev: "{uc_catalog_name}"
  bronze_catalog_prod: "{uc_catalog_name}"
  bronze_database_dev: "{uc_schema_name}"
  bronze_database_prod: "{uc_schema_name}"
  bronze_table: bronze_orders
  bronze_table_comment: Orders as they arrived.
  bronze_reader_options:
    cloudFiles.format: csv
    cloudFiles.rescuedDataColumn: _rescued_data
    header: "true"

  silver_catalog_dev: "{uc_catalog_name}"
  silver_catalog_prod: "{uc_catalog_name}"
  silver_database_dev: "{uc_schema_name}"
  silver_database_prod: "{uc_schema_name}"
  silver_table: silver_orders
  silver_table_comment: Valid orders, with their amount.
  silver_transformation_json_dev: ../transformations/silver_orders.yml
  silver_transformation_json_prod: ../transformations/silver_orders.yml
  silver_quality_engine: lakeflow
  silver_quality_rules_path_dev: ../rules/silver_orders.yml
  silver_quality_rules_path_prod: ../rules/silver_orders.yml

  silver_catalog_quarantine_dev: "{uc_catalog_name}"
  silver_catalog_quarantine_prod: "{uc_catalog_name}"
  silver_database_quarantine_dev: "{uc_schema_name}"
  silver_database_quarantine_prod: "{uc_schema_name}"
  silver_quarantine_table: silver_orders_quarantine
  silver_quarantine_table_comment: Orders that broke a rule, which _errors names.
