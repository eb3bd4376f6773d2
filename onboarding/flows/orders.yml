- data_flow_id: "200"
  data_flow_group: orders
  source_system: web_shop
  source_format: cloudFiles
  source_details:
    source_path_dev: /Volumes/{uc_catalog_name}/landing/orders
    source_schema_path: ../schemas/orders.ddl
    source_metadata:
      select_metadata_cols:
        source_file: _metadata.file_name
  bronze_catalog_dev: "{uc_catalog_name}"
  bronze_database_dev: bronze
  bronze_table: orders
  bronze_table_comment: Order lines from the web shop and the stores.
  bronze_reader_options:
    cloudFiles.format: json
    cloudFiles.rescuedDataColumn: _rescued_data
  bronze_data_quality_expectations_json_dev: ../rules/bronze_orders.yml
  bronze_append_flows:
    - name: store_orders
      create_streaming_table: false
      source_format: cloudFiles
      source_details:
        source_path_dev: /Volumes/{uc_catalog_name}/landing/store_orders
        source_schema_path: ../schemas/orders.ddl
        source_metadata:
          select_metadata_cols:
            source_file: _metadata.file_name
      reader_options:
        cloudFiles.format: csv
        cloudFiles.rescuedDataColumn: _rescued_data
        header: true
        sep: ";"
  silver_catalog_dev: "{uc_catalog_name}"
  silver_database_dev: silver
  silver_table: orders
  silver_table_comment: Valid order lines, with their amount.
  silver_cluster_by: [order_date]
  silver_transformation_json_dev: ../transformations/silver.yml
  silver_quality_engine: lakeflow
  silver_quality_rules_path_dev: ../rules/silver_orders.yml
  silver_catalog_quarantine_dev: "{uc_catalog_name}"
  silver_database_quarantine_dev: silver
  silver_quarantine_table: orders_quarantine

# Fan-out: a second silver table from the same bronze table, so there are no source_details.
- data_flow_id: "201"
  data_flow_group: orders
  bronze_catalog_dev: "{uc_catalog_name}"
  bronze_database_dev: bronze
  bronze_table: orders
  silver_catalog_dev: "{uc_catalog_name}"
  silver_database_dev: silver
  silver_table: returns
  silver_table_comment: Returned order lines, with the refund.
  silver_transformation_json_dev: ../transformations/silver.yml
